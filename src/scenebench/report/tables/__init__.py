"""Tables for readers, and their Markdown and LaTeX forms."""
