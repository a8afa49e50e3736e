"""Operations on graphs that know about padding."""
