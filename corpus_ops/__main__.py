from corpus_ops.cli import main

main()
