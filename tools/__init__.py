"""What agents do to a workspace: one file a tool, and the pipeline that every call passes."""
