"""Programs that are not transformers: the automatic plan beside an expert's."""
