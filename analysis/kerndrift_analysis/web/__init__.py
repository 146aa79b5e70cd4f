"""The templates, styles and scripts of the report and the timeline."""
