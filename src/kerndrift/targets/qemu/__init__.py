"""Guests under QEMU, for the targets count and kvm."""
