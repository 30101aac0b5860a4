package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Verify is what must be signed. The zero value is nothing.
type Verify string

// What can be signed.
const (
	VerifyCommit Verify = "commit"
	VerifyTag    Verify = "tag"
	VerifyBoth   Verify = "both"
)

// signable is a commit or an annotated tag.
type signable interface {
	EncodeWithoutSignature(plumbing.EncodedObject) error
}

// listCandidateTips returns the tips that might vouch for a commit.
func (g *git) listCandidateTips(commit plumbing.Hash, refs *packp.AdvRefs) (ways []tip) {
	for name, peeled := range refs.Peeled {
		if peeled == commit && (g.options.Verify == VerifyTag || g.options.Verify == VerifyBoth) {
			ways = append(ways, tip{object: refs.References[name], commit: commit, tag: strings.TrimPrefix(name, tags)})
		}
	}
	if len(ways) == 0 {
		return []tip{commitTip(commit)}
	}
	return ways
}

func (g *git) verify(t tip) error {
	if g.options.Verify == "" {
		return nil
	}
	ring, err := readKeyring(g.options.Keys)
	if err != nil {
		return err
	}
	g.cache.mu.Lock()
	defer g.cache.mu.Unlock()
	refuse := func(what string, why error) error {
		return actionableError(fmt.Sprintf("%s is not applied: %v; sign it with a key that is in %s", what, why, g.options.Keys.Location))
	}
	if g.options.Verify != VerifyCommit {
		tag, err := gitobject.GetTag(g.cache.storage, t.object)
		switch {
		case err != nil:
			err = errors.New("it is a lightweight tag, which has no signature")
		case tag.Name != t.tag || tag.Target != t.commit:
			// Or whoever can push could pass an old release off as a new one.
			err = fmt.Errorf("it was made as the tag %s, or of another commit", tag.Name)
		default:
			err = ring.check(tag, tag.PGPSignature)
		}
		if err != nil {
			return refuse("the tag "+t.tag, err)
		}
		g.cache.recordVerifiedTag(t)
	}
	if g.options.Verify != VerifyTag {
		commit, err := gitobject.GetCommit(g.cache.storage, t.commit)
		if err == nil {
			err = ring.check(commit, commit.PGPSignature)
		}
		if err != nil {
			return refuse(fmt.Sprintf("the commit %.7s", t.commit), err)
		}
	}
	return nil
}

type keyring struct {
	pgp openpgp.EntityList
	ssh []ssh.PublicKey
}

func readKeyring(secret Secret) (ring keyring, err error) {
	const armour = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	files, err := secret.read()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		blocks := strings.Split(string(files[name]), armour)[1:]
		for _, block := range blocks {
			entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armour + block))
			if err != nil {
				return ring, secret.newKeyError(name, "is not an OpenPGP key that can be read; give what gpg --export --armor prints")
			}
			ring.pgp = append(ring.pgp, entities...)
		}
		if len(blocks) == 0 && !ring.addSSH(string(files[name])) {
			return ring, secret.newKeyError(name, "is not a public key; give what gpg --export --armor prints, or lines as in a .pub file, with no option but namespaces=\"git\"")
		}
	}
	if err == nil && len(ring.pgp)+len(ring.ssh) == 0 {
		err = actionableError(fmt.Sprintf("there is no key in %s, so nothing can be verified; put the signers' public keys there", secret.Location))
	}
	return ring, err
}

// addSSH lets a line begin with a principal, as in allowed_signers. An option, such as a date of expiry, must not pass unheeded.
func (r *keyring) addSSH(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(strings.Replace(line, ` namespaces="git" `, " ", 1)))
		if err != nil || slices.ContainsFunc(options, func(option string) bool { return strings.Contains(option, "=") || option == "cert-authority" }) {
			return false
		}
		r.ssh = append(r.ssh, key)
	}
	return true
}

var errUnknownSigner = errors.New("an unknown key signed it")

func (r keyring) check(object signable, signature string) error {
	if signature == "" {
		return errors.New("it is not signed")
	}
	var signed plumbing.MemoryObject
	if err := object.EncodeWithoutSignature(&signed); err != nil {
		return err
	}
	payload, err := signed.Reader()
	if err != nil {
		return err
	}
	if strings.HasPrefix(signature, "-----BEGIN SSH SIGNATURE-----") {
		err = r.checkSSH(payload, signature)
	} else if _, err = openpgp.CheckArmoredDetachedSignature(r.pgp, payload, strings.NewReader(signature), nil); errors.Is(err, pgperrors.ErrUnknownIssuer) {
		err = errUnknownSigner
	}
	if err != nil && !errors.Is(err, errUnknownSigner) {
		return fmt.Errorf("its signature does not hold (%w)", err)
	}
	return err
}

func (r keyring) checkSSH(payload io.Reader, armoured string) error {
	signature, err := sshsig.Unarmor([]byte(armoured))
	if err != nil {
		return err
	}
	for _, key := range r.ssh {
		if bytes.Equal(key.Marshal(), signature.PublicKey.Marshal()) {
			return sshsig.Verify(payload, signature, key, signature.HashAlgorithm, "git")
		}
	}
	return fmt.Errorf("%w, %s", errUnknownSigner, ssh.FingerprintSHA256(signature.PublicKey))
}
