"""generate.py PREPROCESSED_MPI_H OUTPUT_FOLDER SOURCE...: writes all that follows from mpi.h.

Each function of mpi.h gets an entry point in the stand-in, which does the first of these that applies:

1. calls the api::NAME that one of the SOURCEs defines;
2. is made of other functions, as MPI_Bcast is of MPI_Ibcast and MPI_Wait;
3. is forwarded to the proxy, by code for both sides that its parameters' types give;
4. refuses.

fortran_bindings.py adds the Fortran entry points.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import NamedTuple

import fortran_bindings
from mpi_header import Function, Parameter, alias, block, read_functions

FORWARDED = re.compile(r"Dims_create|Error_string|Get_processor_name")
# The stand-in in an image of an earlier release forwards these too, so the proxy serves them.
ONCE_FORWARDED = re.compile(
    r"File_(open|close|delete|sync|preallocate|seek(_shared)?"
    r"|[gs]et_(size|info|atomicity)|set_view|get_(amode|byte_offset|position(_shared)?)"
    r"|(read|write)(_at|_all|_at_all|_shared|_ordered)?)"
)

# Handles that a program or library may import although this mpi.h lacks them.
OTHER_HANDLES = {
    "ompi_mpi_errors_abort": "errhandler",
    "ompi_mpi_errors_throw_exceptions": "errhandler",
    "ompi_mpi_instance_null": "instance",
    "ompi_mpi_complex4": "datatype",
    "ompi_mpi_short_float": "datatype",
    "ompi_mpi_c_short_float_complex": "datatype",
    "ompi_mpi_cxx_sfltcplex": "datatype",
    "ompi_mpi_lb": "datatype",
    "ompi_mpi_ub": "datatype",
}


class Crossing(NamedTuple):
    """What the proxy does for one parameter of a forwarded call, in the order in which it runs."""

    proxy_takes: str
    argument: str
    proxy_gives: str = ""


def crossing(function: Function, parameter: Parameter) -> Crossing:
    name, kind = parameter.name, parameter.type
    inputs = {"MPI_Comm": "communicator", "MPI_Datatype": "type", "MPI_Info": "info", "constchar*": "text"}
    status = function.name_of("MPI_Status*")
    if kind in ("void*", "constvoid*"):
        way = "room" if kind == "void*" else "data"
        return Crossing(
            f"const auto {name} = call.take_{way}();",
            f"{name}.bytes, {name}.count, {name}.type",
            f"call.give_data({name}, {status});" if way == "room" else "",
        )
    if kind in inputs:
        way = "path" if name == "filename" else inputs[kind]
        return Crossing(f"auto* const {name} = call.take_{way}();", name)
    if kind in ("int", "MPI_Offset", "MPI_File"):
        return Crossing(f"const auto {name} = call.take<{kind}>();", name)
    if kind == "MPI_File*":  # The proxy's own handle, which the caller keeps.
        return Crossing(f"auto {name} = call.take<MPI_File>();", f"&{name}", f"call.give({name});")
    if kind in ("int*", "MPI_Offset*", "MPI_Info*", "MPI_Status*"):
        way = {"MPI_Info*": "_info", "MPI_Status*": "_status"}.get(kind, "")
        return Crossing(f"{kind[:-1]} {name}{{}};", f"&{name}", f"call.give{way}({name});")
    if kind == "char*":
        return Crossing(f"char {name}[1024] = {{}};", name, f"call.give_text({name});")
    if kind == "int[]":
        each = f"for (int i = 0; i < n{name}; ++i)"
        take = f"std::vector<int> {name}; {each} {name}.push_back(call.take<int>());"
        return Crossing(take, f"{name}.data()", f"{each} call.give({name}[i]);")
    sys.exit(f"generate.py: MPI_{function.name} has a parameter that can't be forwarded: {parameter.text}")


def crossings(function: Function) -> list[Crossing]:
    described_by_buffer = ("count", "datatype") if function.name_of("void*", "constvoid*") else ()
    return [crossing(function, each) for each in function.parameters if each.name not in described_by_buffer]


def rank_side(function: Function) -> str:
    each = "for (int i = 0; i < nNAME; ++i)"
    puts = {"int": "call.put(NAME);", "int[]": f"{each} call.put(NAME[i]);"}
    gets = {
        "int*": "call.get(NAME);",
        "int[]": f"{each} call.get(&NAME[i]);",
        "char*": "call.get_text(NAME);",
    }
    before, after = (
        [way.get(parameter.type, "").replace("NAME", parameter.name) for parameter in function.parameters]
        for way in (puts, gets)
    )
    lines = [f'Forwarded call("{function.name}");', *before, "call.make();", *after]
    return block(f"void forwarded::{function.name}({function.declared()})", lines)


def proxy_side(function: Function) -> str:
    parts = crossings(function)
    arguments = ", ".join(part.argument for part in parts)
    made = f"if (const int code = MPI_{function.name}({arguments})) return code;"
    lines = [*(part.proxy_takes for part in parts), made, *(part.proxy_gives for part in parts)]
    return block(f'if (called == "{function.name}")', [*lines, "return MPI_SUCCESS;"])


def composition(function: Function, functions: dict[str, Function], written: set[str]) -> str | None:
    """The body of an api function that is made of others."""
    name = function.name
    status = function.name_of("MPI_Status*") or "MPI_STATUS_IGNORE"
    arguments = ", ".join(function.names())
    immediate = "I" + name.lower()
    if immediate in written and functions[immediate].name_of("MPI_Request*"):
        given = ", ".join(function.names(but="MPI_Status*"))
        return f"MPI_Request started = nullptr; {immediate}({given}, &started); Wait(&started, {status});"
    # These are over when they return. The collective ones among the first kind must not wait for other
    # ranks, and become independent.
    if re.match(r"File_i(read|write)", name):
        blocking = name.replace("_i", "_", 1).replace("_all", "")
        given = ", ".join(function.names(but="MPI_Request*"))
        request = function.name_of("MPI_Request*")
        return (
            f"MPI_Status status = kEmptyStatus; {blocking}({given}, &status); *{request} = finished(status);"
        )
    file = function.name_of("MPI_File")
    if file and name.endswith("_begin"):
        return f"{name[:-6]}({arguments}, &object({file}).split_status);"
    if file and name.endswith("_end"):
        return f"(void)buf; report_status(object({file}).split_status, {status});"
    if FORWARDED.fullmatch(name):
        return f"forwarded::{name}({arguments});"
    return None


def entry_point(function: Function, way: str) -> str:
    name, arguments = function.name, ", ".join(function.names())
    if way == "refused":
        refusal = f'refuse_call("MPI_{name}")'
        body = f"return {refusal};" if function.result == "int" else f"{refusal}; return {{}};"
    elif way == "c2f":
        body = f"return to_number({arguments});"
    elif way == "f2c":
        body = f"return from_number<{function.result}>({arguments});"
    elif way == "void":
        body = f"return {function.guarded(f'api::{name}({arguments})')};"
    else:
        body = f"return api::{name}({arguments});"
    # Tools wrap the second name, and call the first.
    second = alias(f"MPI_{name}", f"PMPI_{name}")
    return block(f"{function.result} PMPI_{name}({function.declared()})", [body]) + second


def other_entry_point(name: str) -> str:
    """mpi.h may have a macro of that name, so only the assembler sees it."""
    made = block(f"[[gnu::used]] int hkc_{name}()", [f'return refuse_call("{name}");'])
    return made + alias(name, f"hkc_{name}") + alias(f"P{name}", f"hkc_{name}")


def write(path: Path, parts: list[str]) -> None:
    text = "// Written by mpi/generate.py.\n" + "\n".join(parts) + "\n"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main() -> None:
    header = " ".join(Path(sys.argv[1]).read_text().split())
    folder = Path(sys.argv[2])
    sources = "".join(Path(source).read_text() for source in sys.argv[3:])
    ways = {name: result for result, name in re.findall(r"^(\w+) api::(\w+)\(", sources, re.MULTILINE)}
    written = set(ways)
    functions = read_functions(header, "PMPI_")
    handles = {
        name: kind for kind, name in re.findall(r"extern struct ompi_predefined_(\w+)_t (\w+);", header)
    }
    handles.update(OTHER_HANDLES)

    declarations, definitions, entry_points = [], [], []
    for name, function in functions.items():
        body = None if name in written else composition(function, functions, written)
        if body:
            ways[name] = "void"
            definitions.append(block(f"void api::{name}({function.declared()})", [body]))
        if name in ways:
            declarations.append(f"{ways[name]} {name}({function.declared()});")
        elif name[-4:] in ("_c2f", "_f2c") and len(function.parameters) == 1 and "Session" not in name:
            ways[name] = name[-3:]
        entry_points.append(entry_point(function, ways.get(name, "refused")))
    forwarded = [function for name, function in functions.items() if FORWARDED.fullmatch(name)]
    listed = re.sub("#.*", "", Path(__file__).with_name("other_calls.txt").read_text()).split()
    others = [name for name in listed if name[len("MPI_") :] not in functions]
    entry_points += [other_entry_point(name) for name in others]
    fortran = read_functions(sources, "fortran::")
    entry_points += fortran_bindings.entry_points(functions, set(ways), fortran, others)

    cells = [
        f"struct ompi_predefined_{kind}_t {{ void* object; }};" for kind in sorted(set(handles.values()))
    ]
    cells += [f"OMPI_DECLSPEC extern ompi_predefined_{kind}_t {name};" for name, kind in handles.items()]
    forwards = [f"void {each.name}({each.declared()});" for each in forwarded]
    write(
        folder / "api.h",
        [
            "#pragma once\n#include <mpi.h>",
            block('extern "C"', cells),
            block("namespace hkc::mpi::api", declarations),
            block("namespace hkc::mpi::forwarded", forwards),
            block("namespace hkc::mpi::fortran", fortran_bindings.declarations(fortran)),
        ],
    )
    definitions += [rank_side(each) for each in forwarded]
    entry_points += [f"ompi_predefined_{kind}_t {name};" for name, kind in handles.items()]
    write(
        folder / "rank.inc",
        [
            block("namespace hkc::mpi", definitions),
            "using namespace hkc::mpi;",
            block('extern "C"', entry_points),
        ],
    )
    served = forwarded + [function for name, function in functions.items() if ONCE_FORWARDED.fullmatch(name)]
    write(folder / "proxy.inc", [proxy_side(each) for each in served])


if __name__ == "__main__":
    main()
