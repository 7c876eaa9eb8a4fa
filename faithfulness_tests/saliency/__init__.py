"""Sites, explainers and controls. They know of no verdict."""
