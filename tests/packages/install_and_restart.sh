#!/bin/bash
# install_and_restart.sh BUILD PYTHON [wheel|archive|git]...: installs hkc in each way outside the checkout, and
# takes a CUDA program and the guide's PyTorch job through a restart with it. PYTHON must have PyTorch.
# Root does all that as nobody. The git URL gives the last commit.
set -euo pipefail
build=$(realpath "$1")
python=$(realpath "$2")
ways=("${@:3}")
((${#ways[@]} > 0)) || ways=(wheel archive git)
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/source"
cp "$build"/packages/*.{whl,tar.gz} "$build/samples/monte_carlo" "$work"
as_user=(env HOME="$work" TMPDIR="$work" PYTHONDONTWRITEBYTECODE=1 DEMO_DEVICE=softgpu)
if ((EUID == 0)); then
  chown -R nobody: "$work"
  as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "${as_user[@]}")
fi
cd "$work"

for way in "${ways[@]}"; do
  echo "== $way"
  prefix=$work/$way
  modules=
  "${as_user[@]}" "$python" -m venv --system-site-packages "$prefix"
  case $way in
    wheel) "${as_user[@]}" "$prefix/bin/pip" install --quiet --no-index "$work"/*.whl ;;
    git) "${as_user[@]}" "$prefix/bin/pip" install --quiet "git+file://$work/source" ;;
    archive)
      "${as_user[@]}" tar xf "$work"/*.tar.gz --strip-components=1 -C "$prefix"
      modules=$prefix/share/hkc/python
      ;;
    *) echo "$way is not wheel, archive or git" >&2 && exit 2 ;;
  esac
  test -f "$prefix/lib/mpi/libmpi.so.40"
  "${as_user[@]}" install -D monte_carlo "$prefix/samples/monte_carlo"
  "${as_user[@]}" source/scripts/demo.sh "$prefix" | tail -1
  "${as_user[@]}" PYTHONPATH="$modules" "$prefix/bin/python" - "$prefix" <<'PYTHON'
import sys
from pathlib import Path

sys.path.append("source/tests/manual")
from run_pages import run_page

faults = run_page(Path("source/docs/guide/pytorch.md"), Path(sys.argv[1]), Path("monte_carlo"), {"torch"})
sys.exit("\n".join(faults) or print("== The PyTorch job and the module did what the guide shows"))
PYTHON
done
