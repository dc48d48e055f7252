"""One folder for each trainer, whose `__init__` holds its spec. `registry.py` lists them.

A folder has up to four parts: the specs and the table of stages, the step rule (`steps.py`), the reader (`read.py`) and
the writer (`write.py`). Readers and writers are imported when they are first used. docs/configs.md says how to add one.
"""
