"""The protos, as the generated code has them. CI checks that it is current."""

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from trainplan.v1 import options_pb2, planner_service_pb2


def definitions(subject):
    for file in files_under(planner_service_pb2.DESCRIPTOR):
        proto = FileDescriptorProto.FromString(file.serialized_pb)
        for option, value in proto.options.ListFields():
            yield f"{proto.name} has {option.name} = {value}"
        yield from declarations(proto.message_type, proto.enum_type, proto.package)
        yield from (field_fact(extension, proto.package) for extension in proto.extension)
        for service in proto.service:
            for rpc in service.method:
                name = f"{proto.package}.{service.name}.{rpc.name}"
                yield f"rpc {name} takes {rpc.input_type} and returns {rpc.output_type}"
                yield f"rpc {name} is at {rpc.options.Extensions[options_pb2.route]}"


def files_under(file):
    found = {file}
    for imported in file.dependencies:
        if imported.name.startswith("trainplan/"):
            found |= files_under(imported)
    return found


def declarations(messages, enums, scope):
    for enum in enums:
        yield from (f"enum {scope}.{enum.name} has {value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name} exists"
        for field in message.field:
            yield field_fact(field, name)
            if field.HasField("oneof_index") and not field.proto3_optional:
                yield f"field {name}.{field.name} is in oneof {message.oneof_decl[field.oneof_index].name}"
        yield from declarations(message.nested_type, message.enum_type, name)


def field_fact(field, scope):
    kind = field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.label == FieldDescriptorProto.LABEL_REPEATED:
        kind = f"repeated {kind}"
    if field.proto3_optional:
        kind = f"optional {kind}"
    return f"field {scope}.{field.name} = {field.number} is {kind}"
