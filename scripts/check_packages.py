"""Install loopfold in each way that a user might, and run the README's first example on it."""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINKED = ("adt", "translators", "backends")
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def run(*command, folder):
    """What a command prints. It is not told of the checkout, and its failure ends the script."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def clone_of_working_tree(folder):
    """A checkout of what is here now, whether it is committed or not."""
    git = ("git", f"--git-dir={folder}/snapshot.git", f"--work-tree={ROOT}")
    run(*git, "init", folder=ROOT)
    run(*git, "add", "--all", folder=ROOT)
    author = ("-c", "user.name=loopfold", "-c", "user.email=", "-c", "commit.gpgsign=false")
    run(*git, *author, "commit", "--message=Snapshot", folder=ROOT)
    run("git", "clone", "snapshot.git", "checkout", folder=folder)
    return folder / "checkout"


def shared_dependencies(folder):
    """The declared dependencies and no others, installed once for all the environments."""
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    run(*PIP, "install", "--no-compile", "--target=dependencies", *wanted, folder=folder)
    return folder / "dependencies"


def new_environment(folder, dependencies):
    """The interpreter and the site-packages of an environment that has only the dependencies."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "dependencies.pth").write_text(str(dependencies))
    return folder / "bin/python", site


def require_files(what, found, wanted):
    if sorted(found) != sorted(wanted):
        missing, stray = sorted({*wanted} - {*found}), sorted({*found} - {*wanted})
        sys.exit(f"{what} should hold each file once. It lacks {missing}, and has {stray} too.")


def check_archives(wheel, sdist, sources, modules):
    with zipfile.ZipFile(wheel) as archive:
        require_files(
            wheel.name, [n for n in archive.namelist() if ".dist-info/" not in n], modules
        )
    with tarfile.open(sdist) as archive:
        names = [m.name.partition("/")[2] + ("" if m.isfile() else " (a link)") for m in archive]
    about = [".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"]
    require_files(sdist.name, names, [*sources, *about])


def main(folder):
    checkout = clone_of_working_tree(folder)
    tracked = run("git", "ls-files", "loopfold", *LINKED, folder=checkout).splitlines()
    sources = [name for name in tracked if not (checkout / name).is_symlink()]
    modules = [f"loopfold/{name.removeprefix('loopfold/')}" for name in sources]
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (folder / "example.py").write_text(example)

    with ThreadPoolExecutor() as pool:
        downloading = pool.submit(shared_dependencies, folder)
        run(sys.executable, "-m", "build", "--sdist", "--wheel", checkout, folder=folder)
        [wheel], [sdist] = checkout.glob("dist/*.whl"), checkout.glob("dist/*.tar.gz")
        check_archives(wheel, sdist, sources, modules)
        run("git", "archive", f"--output={folder}/loopfold.zip", "HEAD", folder=checkout)
        dependencies = downloading.result()

        def try_installing(name, requirement):
            python, site = new_environment(folder / name, dependencies)
            run(*PIP, "--python", python, "install", "--no-compile", requirement, folder=folder)
            files = [str(p.relative_to(site)) for p in site.glob("loopfold/**/*") if p.is_file()]
            require_files(f"The install from the {name}", files, modules)
            run(python, "-W", "error", "example.py", folder=folder)
            return f"The {name} installs, and runs the README's first example."

        ways = {
            "wheel": wheel,
            "sdist": sdist,
            "git URL": f"git+{checkout.as_uri()}",
            "zip archive": folder / "loopfold.zip",
        }
        print(*pool.map(try_installing, ways, ways.values()), sep="\n")

    python, _ = new_environment(folder / "bare", dependencies)
    run(python, "-c", "import loopfold", folder=checkout)
    print("A bare checkout imports.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
