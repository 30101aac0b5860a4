// Package redact makes text from kustomize, Git hosts and the API server fit
// to show: on one line, of bounded length, and without secret values.
package redact

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mask stands where a value was removed.
const Mask = "***"

var urlCredentials = regexp.MustCompile(`://[^\s"']*@`)

// MaskURLCredentials masks the user and password of each URL in text. Tokens are often
// given as the user.
func MaskURLCredentials(text string) string {
	return urlCredentials.ReplaceAllString(text, "://"+Mask+"@")
}

// SanitizeLine puts text on one line, and spells out what could drive a terminal.
func SanitizeLine(text string) string {
	return EscapeControlCharacters(strings.Join(strings.Fields(text), " "))
}

// EscapeControlCharacters spells out what could drive a terminal, line breaks too, and leaves spaces be.
func EscapeControlCharacters(text string) string {
	var line strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return line.String()
}

// Truncate cuts the middle out of text that is longer than limit bytes.
// Messages begin with the subject and end with the cause or the remedy.
func Truncate(text string, limit int) string {
	const gap = " … "
	if len(text) <= limit {
		return text
	}
	head := (limit - len(gap)) / 2
	tail := len(text) - head
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + gap + text[tail:]
}
