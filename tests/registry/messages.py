"""Protobuf classes without protoc. Each has a file of its own, which imports those that it uses."""

import uuid

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

Field = descriptor_pb2.FieldDescriptorProto


def file_of(text, *imports, syntax="proto3"):
    """`text` is a FileDescriptorProto. `imports` are modules or classes."""
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    file.package = f"p{uuid.uuid4().hex}"
    file.name, file.syntax = f"{file.package}.proto", syntax
    paths = (getattr(each.DESCRIPTOR, "file", each.DESCRIPTOR).name for each in imports)
    file.dependency.extend(dict.fromkeys(paths))
    return descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


def field(number, name, kind, more=""):
    """`kind` is a scalar's name, a type's name, or a class. In a list, it is repeated."""
    label, kind = ("REPEATED", kind[0]) if isinstance(kind, list) else ("OPTIONAL", kind)
    if not isinstance(kind, str):
        kind = f'type_name: ".{kind.DESCRIPTOR.full_name}"'
    else:
        kind = f"type: TYPE_{kind.upper()}" if kind.islower() else f'type_name: "{kind}"'
    return f'field {{ name: "{name}" number: {number} label: LABEL_{label} {kind} {more} }}'


def message_class(name, /, more="", imports=(), syntax="proto3", **fields):
    text = "".join(field(number, *each) for number, each in enumerate(fields.items(), 1))
    kinds = [kind[0] if isinstance(kind, list) else kind for kind in fields.values()]
    imports = [*imports, *(kind for kind in kinds if not isinstance(kind, str))]
    file = file_of(f'message_type {{ name: "{name}" {text} {more} }}', *imports, syntax=syntax)
    return message_factory.GetMessageClass(file.message_types_by_name[name])
