"""The report's jinja2 templates, installed as the package `rulekit_templates`."""
