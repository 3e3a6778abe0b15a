package munge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
)

// Socket is munged's socket: the given one, or else the usual.
func Socket(given string) string { return cmp.Or(given, "/run/munge/munge.socket.2") }

// header starts each message to and from munged. Numbers are big-endian.
type header struct {
	Magic                uint32
	Version, Type, Retry uint8
	Length               uint32
}

type encodeRequest struct {
	Cipher, MAC, Zip, RealmLength uint8
	TTL, User, Group, Length      uint32
}

// askDaemon is Encode for a container, which has munged's socket and not its command.
func askDaemon(ctx context.Context, socket, payload string) (string, error) {
	const magic, version, encode, byDefault, anyone = 0x00606d4b, 4, 2, 1, math.MaxUint32
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	request := encodeRequest{byDefault, byDefault, byDefault, 0, 0, anyone, anyone, uint32(len(payload))}
	message, _ := binary.Append(nil, binary.BigEndian, header{magic, version, encode, 0, uint32(binary.Size(request) + len(payload))})
	message, _ = binary.Append(message, binary.BigEndian, request) // both have a fixed size
	if _, err := conn.Write(append(message, payload...)); err != nil {
		return "", err
	}
	var reply header
	if err := binary.Read(conn, binary.BigEndian, &reply); err != nil {
		return "", err
	}
	// An error's number, its text after its length, and the credential after its length.
	body, err := io.ReadAll(io.LimitReader(conn, int64(min(reply.Length, 2*maxCredential))))
	if err != nil || reply.Magic != magic || len(body) < 2 || len(body) < 6+int(body[1]) {
		return "", errors.Join(errors.New("munged's answer cannot be read"), err)
	}
	if body[0] != 0 {
		return "", fmt.Errorf("munged says: %s", bytes.TrimRight(body[2:2+int(body[1])], "\x00"))
	}
	return string(bytes.TrimRight(body[6+int(body[1]):], "\x00")), nil
}
