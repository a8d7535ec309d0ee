"""Options, input types and the schema that says how input is read."""
