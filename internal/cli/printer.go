package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/trueup-dev/trueup/internal/redact"
)

// style is an ANSI style.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// printer is where text goes. Only a terminal gets colour and wrapped lines.
// Whatever it is given stays text.
type printer struct {
	io.Writer
	colour bool
	// width is 0 if lines are not to be wrapped.
	width int
}

func newPrinter(out io.Writer) printer {
	s := printer{Writer: out}
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		s.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return s
}

func (s printer) applyStyle(t style, text string) string {
	if !s.colour || t == plain {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

func (s printer) printBlankLine() { fmt.Fprintln(s) }

// printParagraph writes one paragraph. It breaks only at spaces, so that a path can be copied.
func (s printer) printParagraph(t style, indent int, text string) {
	const hang = 2
	line, room := "", s.width-indent
	for word := range strings.FieldsSeq(redact.SanitizeLine(text)) {
		if line != "" && s.width > 0 && utf8.RuneCountInString(line+word) > room {
			s.printVerbatim(t, indent, strings.TrimSuffix(line, " "))
			line = strings.Repeat(" ", hang)
		}
		line += word + " "
	}
	s.printVerbatim(t, indent, strings.TrimSuffix(line, " "))
}

// printVerbatim writes one line with its spaces as they are.
func (s printer) printVerbatim(t style, indent int, text string) {
	fmt.Fprintln(s, strings.Repeat(" ", indent)+s.applyStyle(t, redact.EscapeControlCharacters(text)))
}

type cell struct {
	tone style
	text string
}

// printTable aligns rows as kubectl does.
func (s printer) printTable(headings string, rows [][]cell) {
	const gutter = 2
	var header []cell
	for heading := range strings.FieldsSeq(headings) {
		header = append(header, cell{bold, heading})
	}
	rows = append([][]cell{header}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i := range row {
			row[i].text = redact.SanitizeLine(row[i].text)
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i].text))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, c := range row {
			line.WriteString(s.applyStyle(c.tone, c.text) + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text)+gutter))
		}
		fmt.Fprintln(s, strings.TrimRight(line.String(), " "))
	}
}

// wrapUsage makes cobra's help fit 80 columns.
func wrapUsage(template string) string {
	return strings.ReplaceAll(template, ".FlagUsages ", ".FlagUsagesWrapped 80 ")
}

// startProgress says what is being done if that takes a while, until done is called.
func (s *session) startProgress(doing string) (done func()) {
	const initialDelay, reminder = 2 * time.Second, 10 * time.Second
	began, stop, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for pause := initialDelay; s.err.width > 0; pause = reminder {
			select {
			case <-time.After(pause):
				s.err.printParagraph(faint, 0, fmt.Sprintf("%s (%s)", doing, time.Since(began).Round(time.Second)))
			case <-stop:
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
