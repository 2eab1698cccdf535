"""Importing this calls onecopy.install(). It is for `custom_imports` in an OpenMMLab config."""

import onecopy

onecopy.install()
