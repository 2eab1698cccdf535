"""What onecopy asks of the operating system, under names of purpose. No other package has Linux-only calls.

`onecopy run` imports one module of it before every command, so this file stays empty.
"""
