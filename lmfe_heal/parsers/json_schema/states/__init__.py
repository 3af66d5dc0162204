"""The syntax of JSON: lexemes, and the stack of open arrays and objects that says what follows each."""
