"""The forms that production systems run: SQL, PMML and DMN, and cases to test them with."""
