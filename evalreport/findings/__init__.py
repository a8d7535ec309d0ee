"""The finding rules, in one module for each subject. Each task lists the rules that it runs."""
