"""The one definition of the configuration: its sections, its loading and its reference page."""
