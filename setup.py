"""Package metadata, read from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

parser = ConfigParser(delimiters=["="], interpolation=None)
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]


def lines(key: str) -> list[str]:
    return settings[key].strip().splitlines()


def extras(prefix: str) -> dict[str, list[str]]:
    return {key.removeprefix(prefix): lines(key) for key in settings if key.startswith(prefix)}


class BuildWithCatalogue(build_py):
    """An installed package has no data/ folder beside it, so it carries the catalogue."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            self.copy_file("data/catalogue.toml", str(Path(self.build_lib, "gptlab", "catalogue.toml")))


setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"].split(),
    author=settings["author"],
    license="Apache-2.0",
    python_requires=">=" + settings["min_python"],
    packages=find_packages(include=["gptlab*"]),
    package_data={"gptlab.kernels": ["csrc/*"], "gptlab.interop": ["web/*"]},
    install_requires=lines("requirements"),
    extras_require=extras("extra_") | extras("tools_") | {"dev": sum(extras("tools_").values(), [])},
    entry_points={"console_scripts": lines("console_scripts")},
    cmdclass={"build_py": BuildWithCatalogue},
)
