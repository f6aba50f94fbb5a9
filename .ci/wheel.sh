# Sourced by the checks that test the built wheel. It moves them to a temporary folder.
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# So that the processes that tests start can reuse what pytest has compiled.
unset PYTHONDONTWRITEBYTECODE

# install_wheel PYTHON PIP_ARGUMENT...: makes ./venv. The package is ./source, a copy, since
# setuptools leaves its build folder beside the source.
install_wheel() {
  "$1" -m venv venv
  mkdir source
  cp -r "$root"/{LICENSE,README.md,config,edge_perception,pyproject.toml,setup.cfg,setup.py} source
  venv/bin/pip install --quiet --no-compile pytest "${@:2}"
}

run_pytest() {
  venv/bin/pytest -q -p no:cacheprovider -c "$root/pyproject.toml" "$@"
}
