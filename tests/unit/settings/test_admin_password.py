import argon2
import pytest
from ansible.errors import AnsibleFilterError

from ansible_collections.binabik.brain.plugins.filter.admin_password_hash import _hash, admin_password_hash
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import check_value


def test_the_hash_verifies_and_changes_only_with_the_password_or_the_salt():
    made = admin_password_hash("corr€ct $horse", "lab1")
    check_value("ADMIN_PASSWORD_HASH", made)
    assert argon2.PasswordHasher().verify(made, "corr€ct $horse")
    _hash.cache_clear()
    assert made == admin_password_hash("corr€ct $horse", "lab1") != admin_password_hash("corr€ct $horse", "lab2")


@pytest.mark.parametrize(
    ("password", "salt"), [("", "a"), (None, "a"), (1.10, "a"), ("hunter2\n", "a"), ("hunter2", "")]
)
def test_what_yaml_or_a_vault_may_have_mangled_is_refused(password, salt):
    with pytest.raises(AnsibleFilterError) as error:
        admin_password_hash(password, salt)
    assert "hunter2" not in str(error.value)
