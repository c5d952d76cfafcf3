"""A world of machines, agents and watchers around the real policy, with no files, processes or real time."""
