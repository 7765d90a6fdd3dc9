"""Writes the enums of the C++ and Go libraries. With --verify, fails if that would change them."""

import sys

from header import NOTICE, ROOT, Enum, comment, enums, pascal_case

# These have other forms in the libraries, such as a type for each kind of event.
NOT_IN_CPP = {"event_kind", "input_kind", "journal_option"}
NOT_IN_GO = {"event_kind", "journal_option", "log_level", "mode", "output_kind"}
CPP_KEYWORDS = {"inline", "default", "delete", "new"}


def cpp_enum(enum: Enum) -> str:
    name = "ErrorCode" if enum.name == "result" else pascal_case(enum.name)
    body = ""
    for each in enum.constants:
        word = each.name.lower()
        body += f"{comment(each.doc, '  /// ')}  {word}{'_' * (word in CPP_KEYWORDS)} = {each.value},\n"
    return f"{comment(enum.doc, '/// ')}enum class {name} : std::uint32_t {{\n{body}}};\n\n"


def cpp() -> str:
    body = "".join(cpp_enum(enum) for enum in enums() if enum.name not in NOT_IN_CPP)
    return f"// {NOTICE}\n#pragma once\n\n#include <cstdint>\n\nnamespace vcast {{\n\n{body}}} // namespace vcast\n"


def go_enum(enum: Enum) -> str:
    is_code = enum.name == "result"
    name = "Code" if is_code else pascal_case(enum.name)
    prefix = "Err" if is_code else name.removesuffix("Flag").removesuffix("Kind")
    constants = cases = ""
    for each in enum.constants:
        if is_code and each.value == 0:
            continue
        constant = prefix + pascal_case(each.name)
        constants += comment(each.doc, "\t// ") + f"\t{constant} {name} = {each.value}\n"
        cases += f'\tcase {constant}:\n\t\treturn "{each.name.lower().replace("_", " ")}"\n'
    return (
        f"\n{comment(f'{name}: {enum.doc}', '// ')}type {name} uint32\n\n"
        f"// The values of {name}.\nconst (\n{constants})\n\n"
        f"func (value {name}) String() string {{\n\tswitch value {{\n{cases}\t}}\n"
        "\treturn strconv.FormatUint(uint64(value), 10)\n}\n"
    )


def go() -> str:
    body = "".join(go_enum(enum) for enum in enums() if enum.name not in NOT_IN_GO)
    return f'// {NOTICE}\n\npackage vcast\n\nimport "strconv"\n{body}'


def main() -> None:
    for path, text in ((ROOT / "include/vcast/enums.hpp", cpp()), (ROOT / "go/enums.go", go())):
        if "--verify" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date; run bindings-c/scripts/header")


if __name__ == "__main__":
    main()
