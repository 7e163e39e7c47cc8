"""The Fortran entry points, for generate.py.

Each converts its arguments, by their C types, and calls the fortran::NAME that a source defines, or else the C
function. mpif.h and `use mpi` call mpi_NAME_. Open MPI's own library for `use mpi_f08` calls ompi_NAME_f, which
takes the same arguments.
"""

from __future__ import annotations

import re

from mpi_header import Function, Parameter, alias, block

HANDLE = r"MPI_(?:Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Win)"
# The calls whose first pointer to a handle is an input too.
UPDATES_HANDLE = re.compile(r"\w+_(free|commit|disconnect|close)|Wait|Test|Start|Cancel|Mrecv|Imrecv")
C_ONLY = re.compile(r"T_\w+|\w+_(c2f|f2c|c2f08|f082c)|Affinity_str")
# What MPI_Sizeof gives, by the word in its specific names.
SIZES = {"character": 1, "logical": 4}
SIZES.update({f"int{bits}": bits // 8 for bits in (8, 16, 32, 64)})
SIZES.update({f"real{bits}": bits // 8 for bits in (32, 64, 128)})
SIZES.update({f"complex{bits}": bits // 4 for bits in (32, 64, 128)})


def list_length(function: Function, name: str) -> str:
    """How many handles the array of that name holds."""
    if "lltoallw" not in function.name:
        return f"*f_{function.name_of('int')}"
    sends = name.startswith("send")
    if "eighbor" in function.name:
        return f"fortran::neighbour_count(*f_comm, {str(sends).lower()})"
    return ("sendbuf == MPI_IN_PLACE ? 0 : " if sends else "") + "fortran::peer_count(*f_comm)"


def conversion(function: Function, parameter: Parameter) -> str:
    """Declares the C argument. Fortran's is f_NAME."""
    name, kind = parameter.name, parameter.type
    bare = re.sub("^const", "", kind)
    if re.fullmatch(HANDLE, kind):
        return f"auto* const {name} = from_number<{kind}>(*f_{name});"
    if re.fullmatch(HANDLE + r"\*", kind):
        first = next(each for each in function.parameters if re.fullmatch(HANDLE + r"\*", each.type))
        way = "Updated" if parameter == first and UPDATES_HANDLE.fullmatch(function.name) else "Made"
        return f"fortran::{way}<{kind[:-1]}> {name}(f_{name});"
    if re.fullmatch(HANDLE + r"\[\]", bare):
        const = "const " if kind != bare else ""
        return f"{const}fortran::HandleList<{bare[:-2]}> {name}(f_{name}, {list_length(function, name)});"
    if kind in ("constchar*", "constchar[]"):
        return f"const fortran::Text {name}(f_{name}, {name}_length);"
    if kind == "char*":
        return f"fortran::TextResult {name}(f_{name}, {name}_length);"
    if bare == "void*":
        return f"void* const {name} = fortran::buffer(f_{name});"
    if bare.startswith("MPI_Status"):
        return f"MPI_Status* const {name} = fortran::status(f_{name});"
    if "weights" in name:
        return f"int* const {name} = fortran::weights(f_{name});"
    if kind[-1] in "*]":
        return f"const fortran::AnyPointer {name}{{f_{name}}};"
    return f"const {kind} {name} = *reinterpret_cast<{kind}*>(f_{name});"


def exported(name: str, result: str, parameters: list[str], body: list[str], prefix: str = "mpi") -> str:
    name = name.lower()
    own = f"o{prefix}_{name}_f"
    made = block(f"OMPI_DECLSPEC {result} {own}({', '.join(parameters)})", body)
    return made + alias(f"{prefix}_{name}_", own) + alias(f"p{prefix}_{name}_", own)


def binding(function: Function, is_written: bool) -> str:
    names = function.names()
    texts = [each.name for each in function.parameters if each.type.endswith(("char*", "char[]"))]
    parameters = [f"{'char' if name in texts else 'int'}* f_{name}" for name in names]
    body = [conversion(function, each) for each in function.parameters]
    call = f"{'fortran::' if is_written else 'PMPI_'}{function.name}({', '.join(names)})"
    if function.result not in ("int", "void"):
        return exported(function.name, function.result, parameters, [*body, f"return {call};"])
    body.append(f"const int code = {function.guarded(call) if is_written else call};")
    body.append("if (f_ierror != nullptr) *f_ierror = code;")
    # The lengths of strings are hidden arguments.
    parameters += ["int* f_ierror", *(f"int {name}_length" for name in texts)]
    return exported(function.name, "void", parameters, body)


def size_functions(word: str, size: int) -> str:
    body = [f"*size = {size};", "if (code != nullptr) *code = MPI_SUCCESS;"]
    shapes = ["scalar", *(f"r{rank}" for rank in range(1, 16))]
    names = [f"{prefix}_sizeof_{word}_{shape}_" for prefix in ("mpi", "pmpi") for shape in shapes]
    made = block(f"[[gnu::used]] void hkc_sizeof_{word}(void*, int* size, int* code)", body)
    return made + "".join(alias(name, f"hkc_sizeof_{word}") for name in names)


def declarations(written: dict[str, Function]) -> list[str]:
    made = [f"{each.result} {each.name}({each.declared()});" for each in written.values()]
    return ["using Procedure = void();", *made]


def entry_points(
    functions: dict[str, Function], supported: set[str], written: dict[str, Function], others: list[str]
) -> list[str]:
    # These two have no error code, and nothing to do.
    made = {f"MPI_{name}": exported(name, "void", [], []) for name in ("Pcontrol", "F_sync_reg")}
    for name, function in {**functions, **written}.items():
        if (name in written or name in supported) and not C_ONLY.fullmatch(name) and name != "Pcontrol":
            made[f"MPI_{name}"] = binding(function, name in written)
    for whole in [*(f"MPI_{name}" for name in functions), *others]:
        prefix, name = whole.split("_", 1)
        if whole not in made and not C_ONLY.fullmatch(name):
            made[whole] = exported(name, "void", [], [f'refuse_fortran_call("{whole}");'], prefix.lower())
    return [*made.values(), *(size_functions(word, size) for word, size in SIZES.items())]
