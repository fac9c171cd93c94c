"""Fusion, which writes a new text for each task by voting word by word among its answers.

It follows ROVER (Fiscus, 1997). A task's texts are aligned into a confusion network, which ROVER calls a word
transition network. Each column is a *slot*, and the distinct entries of a slot are its *candidates*. The gap,
drawn here as a dash, is a candidate too:

    text 0    the   fairy   leaves   -    nine
    text 1    the   ferry   leafs    at   nine
    text 2    the   ferry   leaves   at   night
    fused     the   ferry   leaves   at   nine

Start with `fuse`, which runs the steps below on a batch of whole tasks.

1. `candidates` builds the networks that `networks` describes. It aligns the texts with `alignment`, which
   uses `segments` and `progressive`.
2. `majority` settles the slots that hold numbers or symbols, and leaves tasks of code to `code`. `vote` picks
   a candidate in each other slot, and `word_order` finds the tasks that must not be fused.
3. `revision` corrects the voted text if a language is given. It uses `draft`, `edits`, `edit_features`,
   `edit_arrays`, `lexicon` and `language_model`.
4. `style` writes the text in the house style that `learn_style` has learned.
5. `fused_error` predicts the word error rate of the result.
"""
