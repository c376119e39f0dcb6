"""The settings that Sandgate proposes for a project that has none."""
