package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

const (
	// A message may quote part of a value. A run of this many bytes of the value counts as a match.
	minPlainMatch = 4
	// Base64 and hexadecimal have small alphabets, so shorter runs of them would match by chance.
	minEncodedMatch = 8

	withheldMessage = "the message is withheld, as it may quote a secret value"
)

var (
	// objectDump matches how Go, JSON and YAML print a map, a struct, bytes or a Secret's content.
	objectDump = regexp.MustCompile(`(?s)(?:&[\w.]*|\w+\.\w+|map\[.*?\][\w ]*)\{.*\}|\{\\*".*\}|map\[.*\]|\[\d+(?: \d+)+\]|(?:\n|\\n)\s*(?:stringData|data):.*`)
	token      = regexp.MustCompile(`\S+`)
)

// Secrets collects values that must not be shown. The zero value is empty.
type Secrets struct {
	// Incomplete means that a message may quote values that are not known. Clean then withholds all of it.
	Incomplete bool
	// Delimited means that the program behind the messages never prints a value inside a longer word.
	// A short value then masks only the words that equal it.
	Delimited bool

	values []string
}

// Add records values. One that is valid base64 is recorded in its decoded form too.
func (s *Secrets) Add(values ...string) {
	for _, value := range values {
		s.values = append(s.values, value)
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			s.values = append(s.values, string(decoded))
		}
	}
}

// Clean returns another program's message on one line, without dumps of objects, credentials in URLs or any recorded value.
func (s *Secrets) Clean(message string) string {
	if s.Incomplete {
		return withheldMessage
	}
	masked := s.findMatches(message)
	for _, span := range objectDump.FindAllStringIndex(message, -1) {
		fill(masked[span[0]:span[1]])
	}
	for _, span := range urlCredentials.FindAllStringIndex(message, -1) {
		fill(masked[span[0]+len("://") : span[1]-len("@")])
	}
	return SanitizeLine(applyMask(message, masked))
}

// CleanPath is Clean for a field path that a server printed.
func (s *Secrets) CleanPath(path string) string {
	if s.Incomplete {
		return Mask
	}
	return SanitizeLine(s.MaskValues(path))
}

// MaskValues returns text without any recorded value.
func (s *Secrets) MaskValues(text string) string { return applyMask(text, s.findMatches(text)) }

// findMatches returns which bytes of message to mask. A match masks each whitespace-separated token that it
// touches: the rest of a token may be more of the value in an unknown escaping, or let a reader infer it.
func (s *Secrets) findMatches(message string) []bool {
	masked := make([]bool, len(message))
	if len(s.values) == 0 {
		return masked
	}
	m := newMatcher(message, s.Delimited)
	for _, value := range s.values {
		for _, form := range listPlainForms(value) {
			m.markMatches(form, minPlainMatch)
		}
		for _, form := range listEncodedForms(value) {
			m.markMatches(form, minEncodedMatch)
		}
	}
	previousEnd := -1
	for _, span := range token.FindAllStringIndex(message, -1) {
		if !m.hasMatchIn(span[0], span[1]) {
			previousEnd = -1
			continue
		}
		// Adjacent tokens share one mask, which hides their number.
		if previousEnd >= 0 {
			span[0] = previousEnd
		}
		fill(masked[span[0]:span[1]])
		previousEnd = span[1]
	}
	return masked
}

// listPlainForms returns value in each letter case and escaping that programs print.
func listPlainForms(value string) []string {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	asJSON, _ := json.Marshal(value) //nolint:errchkjson // A string always encodes.
	quoted := unquote(strconv.Quote(value))
	return []string{
		value, strings.ToUpper(value), strings.ToLower(value),
		quoted, unquote(strconv.Quote(quoted)), unquote(strconv.QuoteToASCII(value)), unquote(string(asJSON)), escapeAsUTF16(value),
		url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value), strings.ReplaceAll(value, "'", "''"),
	}
}

// escapeAsUTF16 escapes non-ASCII characters as Python's and Java's JSON encoders do.
func escapeAsUTF16(value string) string {
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		if unit <= unicode.MaxASCII {
			escaped.WriteByte(byte(unit))
		} else {
			escaped.WriteString(`\u` + hex.EncodeToString([]byte{byte(unit >> 8), byte(unit & 0xff)}))
		}
	}
	return escaped.String()
}

// listEncodedForms returns value in hexadecimal and base64, the latter at each offset that it can have in a longer text.
func listEncodedForms(value string) []string {
	const groupSize = 3
	forms := []string{hex.EncodeToString([]byte(value))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)))
		for offset := range groupSize {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			// The characters at both ends also depend on the neighbouring bytes.
			if start, end := (offset*8+5)/6, (offset+len(value))*8/6; end-start >= minPlainMatch {
				forms = append(forms, encoded[start:end])
			}
		}
	}
	return forms
}

func fill(flags []bool) {
	for i := range flags {
		flags[i] = true
	}
}

// applyMask replaces each run of masked bytes with Mask.
func applyMask(text string, masked []bool) string {
	var result strings.Builder
	for i, isMasked := range masked {
		if !isMasked {
			result.WriteByte(text[i])
		} else if i == 0 || !masked[i-1] {
			result.WriteString(Mask)
		}
	}
	return result.String()
}
