# Generated from proto/ by `make proto`. Do not edit.
"""The protos' messages as dataclasses, with the same class and field names.

An enum is a `Literal` of its values' short names in lower case. `None` is an unset field. A default that always holds
is filled in. One that holds only in some requests is a constant of the class, such as `Job.DEFAULT_LORA_RANK`, and its
field stays unset. A field of type `Given` holds only the fields that are set in its message. A class's `LIMITS` are
what `limits.check_limits` holds a request to.
"""
