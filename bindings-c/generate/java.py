"""Writes the Java library's enums, its class of native methods, and their C side. It takes the directory to write to.

Every argument crosses as a `long`, pointers included, so the C side never calls the JVM.
"""

import html
import sys
from dataclasses import dataclass
from pathlib import Path

from header import NOTICE, Enum, Function, Struct, camel_case, comment, enums, functions, pascal_case, structs

# These are plain constants of the class Native.
INTERNAL_ENUMS = {"event_kind", "input_kind", "journal_option", "log_level", "mode", "output_kind"}


@dataclass(frozen=True)
class Method:
    name: str
    parameters: list[str]
    body: str  # in C

    def java(self) -> str:
        listed = ", ".join(f"long {name}_" for name in self.parameters)
        return f"  static native long {self.name}({listed});\n"

    def c(self) -> str:
        listed = "".join(f", jlong {name}_" for name in self.parameters)
        return f"JNIEXPORT jlong Java_vcast_Native_{self.name}(JNIEnv *env, jclass type{listed}) {{ {self.body} }}\n"


def wrapper(function: Function) -> Method:
    arguments = ", ".join(f"({each.type}){each.name}_" for each in function.parameters)
    call = f"vcast_{function.name}({arguments})"
    bodies = {"void": f"{call}; return 0;", "enum vcast_result": f"return with_errno({call});"}
    body = bodies.get(function.result, f"return (jlong){call};")
    return Method(camel_case(function.name), [each.name for each in function.parameters], body)


def getters(struct: Struct) -> list[Method]:
    """A field that is an array or a struct gives its address."""
    name = pascal_case(struct.name)
    methods = [Method(f"sizeOf{name}", [], f"return sizeof(vcast_{struct.name});")]
    for field in struct.fields:
        address_of = "&" if field.type.startswith("struct ") and "*" not in field.type else ""
        body = f"return (jlong){address_of}((vcast_{struct.name} *)address_)->{field.name};"
        methods.append(Method(f"get{name}{pascal_case(field.name)}", ["address"], body))
    return methods


def javadoc(text: str, indent: str) -> str:
    return f"{indent}/**\n{comment(html.escape(text, quote=False), indent + ' * ')}{indent} */\n"


def java_enum(enum: Enum, name: str) -> str:
    constants = ",\n".join(f"{javadoc(each.doc, '  ')}  {each.name}({each.value})" for each in enum.constants)
    cases = "".join(f"      case {each.value} -> {each.name};\n" for each in enum.constants)
    return f"""{javadoc(enum.doc, "")}public enum {name} {{
{constants};

  final int number;

  {name}(int number) {{
    this.number = number;
  }}

  static {name} of(long number) {{
    return switch ((int) number) {{
{cases}      default -> throw new IllegalArgumentException(number + " is no {name}");
    }};
  }}
}}
"""


def main(directory: Path) -> None:
    methods = [wrapper(function) for function in functions()]
    methods += [method for struct in structs() for method in getters(struct)]
    classes, constants = {}, ""
    for enum in enums():
        if enum.name in INTERNAL_ENUMS:
            prefix = enum.name.split("_")[0].upper()
            constants += "".join(f"  static final int {prefix}_{c.name} = {c.value};\n" for c in enum.constants)
        else:
            name = "ErrorCode" if enum.name == "result" else pascal_case(enum.name)
            classes[name] = java_enum(enum, name)
    declarations = "".join(method.java() for method in methods)
    loader = "  static {\n    Library.load();\n  }\n\n  private Native() {}\n"
    classes["Native"] = f"final class Native {{\n{constants}\n{loader}\n{declarations}}}\n"

    (directory / "vcast").mkdir(parents=True, exist_ok=True)
    for name, text in classes.items():
        (directory / "vcast" / f"{name}.java").write_text(f"// {NOTICE}\npackage vcast;\n\n{text}", encoding="utf-8")
    (directory / "native.inc").write_text(f"// {NOTICE}\n" + "".join(method.c() for method in methods))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
