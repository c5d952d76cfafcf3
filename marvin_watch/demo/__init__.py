"""A scripted fleet that shows the whole job in a temporary folder."""
