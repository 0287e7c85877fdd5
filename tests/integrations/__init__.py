import pytest

# pytest explains a failed `assert` only in the modules that it rewrites.
pytest.register_assert_rewrite("tests.integrations.contract", "tests.integrations.framework_plays")
