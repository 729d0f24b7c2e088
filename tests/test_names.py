import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_name_in_the_manual_is_reached_from_a_bare_import():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = re.sub(r"from jaxrr\S* import", "", "".join(page.read_text() for page in pages))
    names = sorted(set(re.findall(r"\bjaxrr(?:\.\w+)+", text)))
    assert "jaxrr.errors.DesignWarning" in names
    # Each name is looked up as if it were the first, so that none rests on another's imports.
    script = f"""
import sys
for name in {names}:
    for module in [module for module in sys.modules if module.split(".")[0] == "jaxrr"]:
        del sys.modules[module]
    import jaxrr
    assert [module for module in sys.modules if module.startswith("jaxrr.")] == ["jaxrr._lazy"]
    eval(name)
assert not hasattr(jaxrr, "absent") and not hasattr(jaxrr, "__main__")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
