package rankset

// Scan reads a set from a text column.
func (s *Set) Scan(column any) error {
	text, _ := column.(string) // NULL is the empty set
	return s.UnmarshalText([]byte(text))
}
