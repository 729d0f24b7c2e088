from jaxrr.cli import main

main()
