"""Describes a sandbox's image and its add-ons. A back end does the building."""
