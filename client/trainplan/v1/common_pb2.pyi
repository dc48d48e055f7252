from trainplan.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Format(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FORMAT_UNSPECIFIED: _ClassVar[Format]
    FORMAT_TRAINING_ARGUMENTS: _ClassVar[Format]
    FORMAT_TRL: _ClassVar[Format]
    FORMAT_AXOLOTL: _ClassVar[Format]
    FORMAT_LLAMA_FACTORY: _ClassVar[Format]
    FORMAT_TORCHTUNE: _ClassVar[Format]
    FORMAT_DEEPSPEED: _ClassVar[Format]
    FORMAT_ACCELERATE: _ClassVar[Format]
    FORMAT_LIGHTNING: _ClassVar[Format]
    FORMAT_MEGATRON: _ClassVar[Format]
    FORMAT_SKYPILOT: _ClassVar[Format]
    FORMAT_KUBERNETES: _ClassVar[Format]
    FORMAT_SLURM: _ClassVar[Format]
    FORMAT_REQUIREMENTS: _ClassVar[Format]
    FORMAT_DATASET_INFO: _ClassVar[Format]
    FORMAT_MS_SWIFT: _ClassVar[Format]
    FORMAT_UNSLOTH: _ClassVar[Format]
FORMAT_UNSPECIFIED: Format
FORMAT_TRAINING_ARGUMENTS: Format
FORMAT_TRL: Format
FORMAT_AXOLOTL: Format
FORMAT_LLAMA_FACTORY: Format
FORMAT_TORCHTUNE: Format
FORMAT_DEEPSPEED: Format
FORMAT_ACCELERATE: Format
FORMAT_LIGHTNING: Format
FORMAT_MEGATRON: Format
FORMAT_SKYPILOT: Format
FORMAT_KUBERNETES: Format
FORMAT_SLURM: Format
FORMAT_REQUIREMENTS: Format
FORMAT_DATASET_INFO: Format
FORMAT_MS_SWIFT: Format
FORMAT_UNSLOTH: Format

class Notice(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class ExplanationRow(_message.Message):
    __slots__ = ("quantity", "formula", "value")
    QUANTITY_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    quantity: str
    formula: str
    value: str
    def __init__(self, quantity: _Optional[str] = ..., formula: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class Config(_message.Message):
    __slots__ = ("format", "filename", "content")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FILENAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    format: Format
    filename: str
    content: str
    def __init__(self, format: _Optional[_Union[Format, str]] = ..., filename: _Optional[str] = ..., content: _Optional[str] = ...) -> None: ...
