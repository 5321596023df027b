from pellucid.suffixes import FORMATS, Format, suffix_of

__all__ = ["FORMATS", "Format", "suffix_of"]
