package redact

import (
	"slices"
	"strings"
)

// matcher finds parts of values in one message, in time linear in the size of both.
// It ignores whitespace and ASCII letter case, as programs fold and indent what they print.
type matcher struct {
	message   string
	delimited bool
	// normalized is the message as it is compared. offsets maps each of its bytes to an index in message.
	normalized string
	offsets    []int
	// substrings holds, by length, the start indexes of each substring of normalized that has not matched yet.
	substrings map[int]map[string][]int
	// matched has a flag for each byte of message.
	matched []bool
}

func newMatcher(message string, delimited bool) *matcher {
	m := &matcher{message: message, delimited: delimited, substrings: map[int]map[string][]int{}, matched: make([]bool, len(message))}
	m.normalized = normalize(message, func(offset int) { m.offsets = append(m.offsets, offset) })
	return m
}

// normalize drops whitespace from text and lowers its ASCII letters. It passes the index of each remaining byte to record.
func normalize(text string, record func(offset int)) string {
	normalized := make([]byte, 0, len(text))
	for i, c := range []byte(text) {
		if strings.IndexByte(" \t\r\n\f", c) >= 0 {
			continue
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		normalized = append(normalized, c)
		record(i)
	}
	return string(normalized)
}

// markMatches marks where the message has minLength consecutive bytes of form, or all of a shorter form.
func (m *matcher) markMatches(form string, minLength int) {
	form = normalize(form, func(int) {})
	length := min(minLength, len(form))
	if length == 0 {
		return
	}
	substrings := m.getSubstrings(length)
	for i := 0; i+length <= len(form); i++ {
		for _, start := range substrings[form[i:i+length]] {
			first, last := m.offsets[start], m.offsets[start+length-1]
			if !m.delimited || length >= minPlainMatch || !m.isAlphanumeric(first-1) && !m.isAlphanumeric(last+1) {
				fill(m.matched[first : last+1])
			}
		}
		delete(substrings, form[i:i+length])
	}
}

func (m *matcher) getSubstrings(length int) map[string][]int {
	if m.substrings[length] == nil {
		starts := map[string][]int{}
		for i := 0; i+length <= len(m.normalized); i++ {
			starts[m.normalized[i:i+length]] = append(starts[m.normalized[i:i+length]], i)
		}
		m.substrings[length] = starts
	}
	return m.substrings[length]
}

func (m *matcher) isAlphanumeric(index int) bool {
	if index < 0 || index >= len(m.message) {
		return false
	}
	c := m.message[index]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

func (m *matcher) hasMatchIn(start, end int) bool { return slices.Contains(m.matched[start:end], true) }
