"""A window in immutable files beside the checkpoint, which every shard maps and none holds.

It may import `store` and the folders below that.
"""
