from platform_stub.cli import main

main(prog_name="platform-stub")
