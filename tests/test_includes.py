import pytest
from harness import ROOT, run


@pytest.mark.parametrize(
    ("path", "header", "complaint"),
    [
        ("engine/plan/a.c", "ir/graph.h", ""),
        ("engine/ir/a.h", "plan/plan.h", "ir may not include plan"),
        ("engine/ir/a.c", "../plan/plan.h", "ir may not include .."),
        ("kernels/cuda/a.cu", "ir/graph.h", "kernels may not include ir"),
        ("engine/new/a.c", "base/pool.h", "give new its place"),
    ],
)
def test_lint_finds_an_include_that_points_up(tmp_path, path, header, complaint):
    for folder in ("engine", "kernels", (tmp_path / path).parent):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(f'#include "{header}"\n')
    result = run(ROOT / "scripts/check-includes", tmp_path, status=None)
    assert bool(result.returncode) == bool(complaint)
    assert complaint in result.stderr
