"""Train vision models where clean labels are scarce."""
