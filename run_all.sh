#!/usr/bin/env bash
# Set up .conda/ if need be, then run a profile, the tests or JupyterLab.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
prefix=$root/.conda

usage() {
    cat <<'USAGE'
./run_all.sh [PROFILE] [options]        run demo (the default), findings, laptop, paper or FILE.yml;
                                        for the options, see `polyprobe run --help`
./run_all.sh test [pytest options]      run the tests
./run_all.sh lab [JupyterLab options]   open the notebooks
./run_all.sh book                       run findings, and refresh the committed book
./run_all.sh store                      run laptop, and refresh the stored results
./run_all.sh setup                      only create the environment
USAGE
}

find_conda() {
    # Activation defines these as shell functions, and leaves the programs' paths in variables.
    for program in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
        if command -v "$program"; then return; fi
    done
    echo "polyprobe needs micromamba, mamba or conda, and found none. Install one, then run this again:" >&2
    echo "  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    return 1
}

# The stamp is written last, so an interrupted set-up is finished by the next run.
set_up() {
    local stamp=$prefix/polyprobe-$1 wanted
    wanted=$(cksum <"$root/$1")
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        "$2"
        echo "$wanted" >"$stamp"
    fi
}

create_environment() {
    local conda
    conda=$(find_conda)
    if [[ -d $prefix/conda-meta ]]; then # in place, so that packages you have added stay
        echo "Updating the environment in .conda/ with $conda."
        CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
            "$conda" env update --prefix "$prefix" --file "$root/environment.yml"
    else
        echo "Creating the environment in .conda/ with $conda. This takes a few minutes, once."
        "$conda" env create --yes --prefix "$prefix" --file "$root/environment.yml"
    fi
    rm -f "$prefix/polyprobe-pyproject.toml" # a new Python would lack the package
}

install_package() {
    "$prefix/bin/python" -m pip install --quiet --editable "${root}[r,test]"
}

case ${1:-} in -h | --help) usage && exit ;; esac
export PYTHONNOUSERSITE=1 # packages in ~/.local must not stand in for the pinned ones
set_up environment.yml create_environment
set_up pyproject.toml install_package
export PATH=$prefix/bin:$PATH
unset R_HOME # this environment's R, and no other

case ${1:-} in
setup) ;;
# Tests often wait for a kernel or for Slurm, so it takes three of them to fill two cores.
test) cd "$root" && OMP_NUM_THREADS=1 exec python -m pytest -n 3 --dist loadgroup "${@:2}" ;;
lab) cd "$root" && exec jupyter lab "${@:2}" ;;
book) cd "$root" && polyprobe run findings && exec python scripts/refresh_book.py runs/findings ;;
store) cd "$root" && polyprobe run laptop && exec python scripts/store_results.py runs/laptop ;;
*) exec polyprobe run "$@" ;;
esac
