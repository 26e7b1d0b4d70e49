"""Making a data set: a generator writes a machine text to match each human one. Poor replies are asked for again."""
