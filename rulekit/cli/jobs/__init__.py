"""This package does the work behind the commands: it reads files, runs rulekit and writes files."""
