"""What the generators share: reading C declarations, and writing C++."""

from __future__ import annotations

import re
from typing import NamedTuple


class Parameter(NamedTuple):
    text: str
    type: str  # Without spaces; an array's ends in "[]".
    name: str


class Function(NamedTuple):
    name: str  # Without "MPI_".
    result: str
    parameters: list[Parameter]

    def declared(self) -> str:
        return ", ".join(each.text for each in self.parameters)

    def names(self, but: str = "") -> list[str]:
        return [each.name for each in self.parameters if each.name and each.type != but]

    def name_of(self, *types: str) -> str | None:
        return next((each.name for each in self.parameters if each.type in types), None)

    def guarded(self, call: str) -> str:
        """An expression that makes the call, gives a Fault to the right error handler, and is the code."""
        blamed = self.name_of("MPI_File") or ("MPI_FILE_NULL" if self.name.startswith("File_") else None)
        blamed = blamed or self.name_of("MPI_Comm", "MPI_Win")
        blamed = blamed or (f"*{self.name_of('MPI_Win*')}" if self.name == "Win_free" else "nullptr")
        return f'enter("MPI_{self.name}", {blamed}, [&] {{ {call}; }})'


def read_functions(source: str, prefix: str) -> dict[str, Function]:
    functions = {}
    for result, name, listed in re.findall(rf"(\w+) {prefix}(\w+) ?\(([^()]*)\)", " ".join(source.split())):
        parameters: list[Parameter] = []
        for text in (each.strip() for each in listed.split(",") if each.strip() not in ("void", "")):
            if re.fullmatch(r"\w+", text):  # A type alone.
                text += f" unnamed{len(parameters)}"
            found = re.fullmatch(r"(.*?)(\w+) ?(\[.*)?", text)
            kind = found[1].replace(" ", "") + ("[]" if found[3] else "") if found else text
            parameters.append(Parameter(text, kind, found[2] if found else ""))
        functions[name] = Function(name, result, parameters)
    return functions


def block(opening: str, lines: list[str]) -> str:
    return opening + " {\n" + "".join(f"  {line}\n" for line in lines if line) + "}\n"


def alias(name: str, target: str) -> str:
    return f'asm(".weak {name}\\n.type {name}, @function\\n.set {name}, {target}");\n'
