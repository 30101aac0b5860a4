package render

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

var (
	// sopsMAC matches in each format, but not in a file that is quoted inside another.
	sopsMAC = regexp.MustCompile(`(?ms)(?:^sops_|^(?:sops:|\[sops\]).*\b|\A\W*\{.*[^\\]")mac"?\s*[:=]\s*"?ENC\[AES256_GCM,`)
	ageKey  = regexp.MustCompile(`AGE-SECRET-KEY-[0-9A-Z-]+`)
)

const cipherText = "ENC[AES256_GCM,"

func encrypted(content []byte) bool {
	return bytes.Contains(content, []byte(cipherText)) && sopsMAC.MatchString(lineEnds.Replace(string(content)))
}

// sopsFormat goes by the content, as files get renamed after they are encrypted.
func sopsFormat(name string, content []byte) string {
	switch text := strings.TrimSpace(string(content)); {
	case strings.HasPrefix(text, "{") && path.Ext(name) != ".json" && regexp.MustCompile(`^\{\s*"data": "ENC\[[^"]*",\s*"sops"`).MatchString(text):
		return "binary"
	case strings.HasPrefix(text, "{"):
		return "json"
	case strings.Contains("\n"+text, "\nsops_mac="):
		return "dotenv"
	case strings.Contains("\n"+text, "\n[sops]"):
		return "ini"
	}
	return "yaml"
}

// decrypt runs sops, in the parent. Neither the keys nor the result touch the disk.
func decrypt(ctx context.Context, name string, content []byte, keys func() (map[string][]byte, error)) ([]byte, error) {
	if keys == nil {
		return nil, fmt.Errorf("%s is encrypted with SOPS; set the sync's sops.secret to one that holds its age key, "+
			"or annotate an object that must stay encrypted %s: disabled", name, object.DecryptAnnotation)
	}
	files, err := keys()
	if err != nil {
		return nil, fmt.Errorf("decrypt %s: %w", name, err)
	}
	identities := ageKey.FindAllString(string(bytes.Join(slices.Collect(maps.Values(files)), []byte("\n"))), -1)
	if len(identities) == 0 {
		return nil, fmt.Errorf("decrypt %s: the sync's sops.secret has no age key; put what age-keygen prints in it", name)
	}
	text, _ := decode(content)
	format := sopsFormat(name, []byte(text))
	command := exec.CommandContext(ctx, "sops", "--config", "/dev/null", "decrypt", "--input-type", format, "--output-type", format, "/dev/stdin") //nolint:gosec // The format is one of five.
	// A file also names key servers. They must not be asked with the pod's identity, on a team's say-so.
	const nowhere = "http://0.0.0.0:0"
	command.Env = []string{
		"SOPS_AGE_KEY=" + strings.Join(identities, "\n"), "HOME=/nonexistent", "HTTP_PROXY=" + nowhere, "HTTPS_PROXY=" + nowhere, "AWS_EC2_METADATA_DISABLED=true",
	}
	command.Stdin = strings.NewReader(text)
	plain, err := command.Output()
	failure, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return plain, nil
	case !ran:
		return nil, fmt.Errorf("decrypt %s: %s; install sops", name, redact.SanitizeLine(err.Error()))
	case bytes.Contains(failure.Stderr, []byte("data key")):
		return nil, fmt.Errorf("decrypt %s: no age key in the sync's sops.secret opens it; add the key, or run sops updatekeys", name)
	}
	// What sops says may quote the file.
	return nil, fmt.Errorf("decrypt %s: sops finds it damaged, or changed since it was encrypted; see why with sops decrypt, and edit it only with sops edit", name)
}

// open returns a file's content, decrypted if need be, and notes the values that were hidden. forSecret is whether it all goes into a Secret.
func (b *build) open(name string, content []byte, forSecret bool) ([]byte, error) {
	if !encrypted(content) {
		return content, nil
	}
	b.Programs++
	plain, err := b.files.ask(workerRequest{Verb: decipher, Path: name, Content: content})
	if err != nil {
		return nil, err
	}
	before, beforeErr := parseText(name, content)
	after, afterErr := parseText(name, plain.Content)
	if format := sopsFormat(name, content); beforeErr == nil && afterErr == nil && (format == "yaml" || format == "json") {
		b.hideRevealed(before, after, forSecret)
		return plain.Content, nil
	}
	for line := range strings.Lines(string(plain.Content)) {
		b.hide(forSecret, line[strings.Index(strings.TrimRight(line, "=\n"), "=")+1:])
	}
	return plain.Content, nil
}

// hideRevealed hides the values that only the decrypted form has, less those that name objects.
func (b *build) hideRevealed(before, after *text, forSecret bool) {
	public := map[string]bool{}
	for _, c := range before.chunks {
		for _, value := range scalars(c.root) {
			public[value] = true
		}
	}
	for _, c := range after.chunks {
		metadata := child(c.root, "metadata")
		identity := []string{scalar(c.root, "apiVersion"), scalar(c.root, "kind"), scalar(metadata, "name"), scalar(metadata, "namespace")}
		b.hide(forSecret || scalar(c.root, "kind") == "Secret", slices.DeleteFunc(scalars(c.root), func(value string) bool { return public[value] || slices.Contains(identity, value) })...)
	}
}

var errStillEncrypted = errors.New("it has a value that SOPS encrypted, from a file that is not decrypted where it stands; move that into a manifest, a patch or a secretGenerator")

// openData decrypts each value of a Secret that is a whole encrypted file, as Flux does.
func (b *build) openData(file string, secret map[string]any) error {
	data, _ := secret["data"].(map[string]any)
	for key, value := range data {
		text, _ := value.(string)
		content, _ := base64.StdEncoding.DecodeString(text)
		if bytes.HasPrefix(content, []byte(cipherText)) {
			return errStillEncrypted
		}
		if b.Request.Decrypts && encrypted(content) {
			plain, err := b.open(path.Join(file, key), content, true)
			if err != nil {
				return err
			}
			data[key] = base64.StdEncoding.EncodeToString(plain)
		}
	}
	return nil
}
