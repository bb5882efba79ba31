"""Measures the masker in both directions, and its growth on adversarial input. Run `python -m benchmarks.masking`.

Every credential is generated at run time. The forms and the ordinary texts are model-labelled.
"""

import argparse
import base64
import gzip
import random
import re
import string
import sysconfig
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from wellkept.text.secrets import Masker

ALNUM = string.ascii_letters + string.digits
TEXT_FILE_NAME = re.compile(
    r".*\.(?:pyi?|[mc]?js|ts|json|md|rst|txt|ya?ml|toml|ini|cfg|conf|xml|html|sh|c|h|pm|pod|sql|sample|gz)"
    r"|METADATA|README"
)
MAX_FILE_BYTES = 2_000_000


def generate_string(rng: random.Random, alphabet: str, length: int) -> str:
    return "".join(rng.choices(alphabet, k=length))


def generate_password(rng: random.Random, symbols: str = "!@#%^*-_+") -> str:
    """A password with each character class, as a password policy demands."""
    required = [rng.choice(alphabet) for alphabet in (string.ascii_uppercase, string.digits, symbols)]
    characters = [*required, *rng.choices(ALNUM + symbols, k=rng.randint(6, 16))]
    rng.shuffle(characters)
    return rng.choice(string.ascii_letters) + "".join(characters)


WORDS = ("maple", "tiger", "harbor", "violet", "copper", "falcon", "meadow", "walrus", "pickle", "sunset")
# `«name»` in a form is replaced by the result of `GENERATORS[name]`, or for `«a40»` by 40 characters of `ALPHABETS`.
GENERATORS: dict[str, Callable[[random.Random], str]] = {
    "pw": generate_password,
    "symbols": lambda rng: generate_password(rng, "!@#$%^&*()-_=+[]{}<>?,.:;|~/"),
    "human": lambda rng: f"{rng.choice(WORDS).title()}{rng.randint(1, 2030)}{rng.choice(['', '!'])}",
    "word": lambda rng: "".join(rng.sample(WORDS, 2)),
    "phrase": lambda rng: " ".join(rng.sample(WORDS, 4)),
    "dashed": lambda rng: f"{'-'.join(rng.sample(WORDS, 3))}-{rng.randint(1, 99)}",
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    "basic": lambda rng: base64.b64encode(f"ana:{generate_password(rng)}".encode()).decode(),
}
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "u": ALNUM + "-_",
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
    "d": string.digits,
}


def split_cases(lines: str) -> list[str]:
    """One case a line. `⏎` stands for a newline, and `␛` for the escape character."""
    return [line.replace("⏎", "\n").replace("␛", "\x1b") for line in lines.strip().splitlines()]


CREDENTIAL_FORMS = split_cases(r"""
DB_PASSWORD=«pw»
DB_PASSWORD=«symbols»
DB_PASSWORD=«word»
DB_PASSWORD="«phrase»"
DB_PASSWORD='«symbols»' # rotated in May
DB_HOST=db⏎DB_PASS=«word»⏎DB_PORT=5432
DB_PASSWORD_PROD=«human»
POSTGRES_PASSWORD=«d8»
export MAILER_API_KEY=«a32»
export JWT_SECRET=«word»
SECRET_KEY_BASE=«h128»
GITHUB_TOKEN=«h40»
TOKEN_GITHUB=«a30»
STRIPE_KEY=«a32»
HEROKU_API_KEY=«uuid»
AZURE_DEVOPS_PAT=«l52»
PGPASSWORD=«human» psql -h db -U app
docker run -e MYSQL_ROOT_PASSWORD=«word» -p 3306:3306 mysql
docker run -e "REDIS_PASSWORD=«pw»" redis
ENV API_TOKEN «a24»
$env:DB_PASSWORD = "«pw»"
POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-«human»}
Set `DB_PASSWORD=«pw»` and restart.
db:⏎  password: «pw»⏎  port: 5432
db:⏎  password: «word»⏎  port: 5432
db:⏎  password: «dashed» # temporary
  password: "«symbols»"
password: |⏎  «pw»⏎user: ana
passphrase: «phrase»
env:⏎  - name: DB_PASSWORD⏎    value: «human»
environment:⏎  - RABBITMQ_DEFAULT_PASS=«word»
client-key-data: «b400»
[database]⏎password = «pw»
[database]⏎password = «word»
api_key = "«h32»"
aws_secret_access_key = «b40»
spring.datasource.password=«word»
PrivateKey = «b43»=
{"client_secret": "«u40»", "client_id": "app"}
{"accessToken":"«a40»","expiresIn":3600}
{"body": "{\"password\": \"«pw»\", \"user\": \"ana\"}"}
"{\\\"apiKey\\\":\\\"«a32»\\\"}"
"HOST=db\nDB_PASSWORD=«pw»\nPORT=1"
{"name": "API_TOKEN", "value": "«a24»"}
{"auths": {"ghcr.io": {"auth": "«a40»"}}}
{'password': '«word»'}
<password>«pw»</password>
<db:Password><![CDATA[«pw»]]></db:Password>
<add key="ApiKey" value="«a32»" />
<connection user="ana" password="«pw»"/>
<property name="password">«human»</property>
<key>APIKey</key>⏎<string>«a32»</string>
connect(host="db", password="«word»")
password: str = "«pw»"
const apiKey: string = '«a32»';
token := "«a32»"
'password' => '«pw»',
define('DB_PASSWORD', '«word»');
#define WIFI_PASSWORD "«word»"
os.environ["SERVICE_TOKEN"] = "«a32»"
os.getenv("DB_PASSWORD", "«human»")
const secret = process.env.JWT_SECRET || '«pw»';
dataSource.setPassword("«pw»");
password = SecretStr("«pw»")
SECRET_KEY = 'django-insecure-«symbols»'
requests.get(url, auth=("ana", "«pw»"))
smtp.login("ana@example.com", "«pw»")
CREATE USER app WITH PASSWORD '«word»';
CREATE USER 'app'@'%' IDENTIFIED BY '«pw»';
tool --password «pw» --verbose
tool --user ana --password «word»
tool --password=«pw»
tool --api-key «a32»
vault login --token "«a24»"
java -Djavax.net.ssl.keyStorePassword=«human» -jar app.jar
curl -u ana:«pw» https://example.com
curl -sS \⏎  --user 'ana:«symbols»' \⏎  https://example.com
mysql -u root -p«pw» shop
mysqldump -uroot -p'«symbols»' shop
sshpass -p «pw» ssh -p 2222 ana@host
docker login -u ana -p «pw» registry.example.com
echo «pw» | docker login -u ana --password-stdin
redis-cli -h cache -a «pw» ping
sqlcmd -S db -U sa -P '«pw»'
openssl pkcs12 -export -passout pass:«pw»
htpasswd -bc .htpasswd ana «pw»
echo "ana:«pw»" | chpasswd
ConvertTo-SecureString "«pw»" -AsPlainText -Force
aws configure set aws_secret_access_key «b40»
aws configure set aws_session_token «b300»
npm config set //registry.example.com/:_authToken «uuid»
//registry.example.com/:_authToken=«uuid»
machine example.com login ana password «word»
machine example.com⏎  login ana⏎  password «pw»
requirepass «word»
Authorization: Basic «basic»
authorization: bearer «a32»
AUTHORIZATION: BEARER «u40»
curl -H "Authorization: Token «h40»" https://example.com
{"Authorization": "Bearer «a12»9z"}
send it with bearer «a32»
X-API-Key: «a32»
curl -H 'x-api-key: «uuid»' https://example.com
PRIVATE-TOKEN: «a20»
Ocp-Apim-Subscription-Key: «h32»
Cookie: theme=dark; sessionid=«l32»; lang=en
Set-Cookie: connect.sid=«u40»; Path=/; HttpOnly
Server=db;Database=shop;User Id=sa;Password=«pw»;Encrypt=true
Server=db;Uid=sa;Pwd=«word»;
Server=db;Password=«phrase»;Encrypt=true
AccountName=shop;AccountKey=«b86»==;EndpointSuffix=core.windows.net
jdbc:postgresql://db/shop?user=ana&password=«pw»&ssl=true
jdbc:oracle:thin:scott/«human»@db:1521/shop
host=db user=ana password=«word» dbname=shop
postgres://ana:«pw»@db:5432/shop
smtp://ana@example.com:«pw»@smtp.example.com:587
mysql://ana:«a6»/«a6»@db/shop
amqp://ana:«a6»@«a6»@mq.example.com
redis://:«word»@cache:6379/0
https://x-access-token:«a32»@github.com/ana/shop.git
https://«h40»@github.com/ana/shop.git
ana:«human»@tcp(db:3306)/shop
https://example.com/v1?api_key=«a32»&page=2
https://example.com/cb#access_token=«u40»&state=1
next=https%3A%2F%2Fana%3A«a12»%40example.com
q=user%3Dana%26password%3D«a12»%26page%3D2
the db password is «pw»
The password for the staging database is «human».
I changed the admin password to «pw» yesterday
My API key is «a32», keep it safe
wifi password: «dashed», in the kitchen
log in as ana with password «human»
**Password:** `«pw»`
| password | «pw» |
␛[1;34m"password"␛[0m: ␛[0;32m"«pw»"␛[0m
␛[01;31m␛[KDB_PASSWORD␛[m␛[K=«pw»
⟦sk-ant-api03-«u93»⟧
key-⟦sk-proj-«u100»⟧
line one\n⟦ghp_«a36»⟧
␛[32m⟦ghp_«a36»⟧␛[0m
\u001b[1;31m⟦sk-«a40»7⟧
q=key%20⟦AKIA«U16»⟧
backup_⟦glpat-«a20»⟧
⟦xoxb-«d12»-«d12»-«a24»⟧
⟦sk_live_«a24»⟧
⟦AIza«u35»⟧
⟦hf_«a34»⟧
⟦hvs.«u90»⟧
⟦dapi«h32»⟧
⟦«d10»:AA«u33»⟧
⟦eyJ«u20».eyJ«u40».«u43»⟧
⟦https://hooks.slack.com/services/T«U9»/B«U9»/«a24»⟧
""")

ORDINARY_TEXTS = split_cases(r"""
password=os.environ["X"]
DB_PASSWORD=os.environ["DB_PASSWORD"]
token: ${TOKEN}
token: ${{ secrets.GITHUB_TOKEN }}
password: "{{ vault_db_password }}"
export API_KEY=$(pass show api)
export API_KEY="$OTHER_KEY"
connect(user=user, password=password)
connect(password=pw2, user=name)
password=password
self.password = password
password = get_password()
password = settings.DB_PASSWORD
const apiKey = process.env.API_KEY;
api_key: config.apiKey,
def login(user: str, password: str, token: Token | None = None) -> None:
    password: SecretStr
  password?: string;
pub api_key: Option<String>,
max_tokens=4096
MAX_TOKEN=200000
{"input_tokens": 123456789, "token": "the"}
password_min_length: 12
PASSWORD_FILE=/run/secrets/db_password
PWD=/home/ana/shop2
API_KEY=your-api-key-here
API_KEY=<your key>
OPENAI_API_KEY=sk-...
password: ********
DB_PASSWORD=⏎DB_HOST=db2
password: null
USE_PASSWORD=true
password: must be 8 characters
Password: at least 12 characters, with one digit
"password": "Enter your password"
The password is stored in 1Password.
The password is base64-encoded, and the token is 256-bit.
The API key is missing. The secret is consistency.
Send the password to ana2@example.com
password = input("Password: ")
url = "https://example.com?password=" + password + "&user=" + user
fields = ["password", "email"]
API_KEY_HEADER = "X-API-Key"
Authorization: Bearer <token>
headers = {"Authorization": f"Bearer {token}"}
Basic authentication and bearer authentication-schemes
secretName: db-credentials-v2
arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop/db-a1B2c3
secret: tls-cert-2024
cache_key: 9fceb02d0ae598e95dc970b74767f19372d61af8
{"key": "123e4567-e89b-12d3-a456-426614174000", "session_id": "123e4567-e89b-12d3-a456-426614174000"}
commit 9fceb02d0ae598e95dc970b74767f19372d61af8
PASS: test_login2
Cookie: theme=dark; lang=en-GB
docker://alpine:3.19@sha256:c5b1261d6d3e43071626931fc004f70149baeba2c8ec672bd4f27761f8e1ad6b
http://localhost:3000?email=ana@example.com
http://localhost:8080/a@b and http://localhost:5173/@vite/client
git+ssh://git@github.com:ana/shop.git@v1.2
postgres://user:${PASSWORD}@db/x and redis://:<password>@host
a://u:$DB_PASS@h a://u:%DB_PASS%@h a://%s:%s@h a://u:{password}@h a://u:{{secret}}@h a://u:$(pw)@h
sk-admin-dashboard-redesign-phase-two
feature/sk-proj-1234-migrate-billing-to-v2
task-management-system-overview-2024; sk-learn-pipeline-configuration
mysql -u root -p shop
docker run --name mysql -p3306:3306 mysql
find /var/lib/mysql -print
curl -u "$USER:$TOKEN" https://example.com
docker login -u ana --password-stdin
Pass --password to be prompted.
It starts with -----BEGIN PRIVATE KEY----- always.
<Private><Dashboard/></Private>
return <Private>Members only</Private>;
```jsx⏎<private>text</private>⏎```
Wrap it in `<private>text</private>` to hide it.
locationd[91]: client <private> moved to <private>⏎second line
""")

# These two lists have also been used for tuning. An estimate for unseen forms needs a new list.
SECOND_CREDENTIAL_FORMS = split_cases(r"""
SMTP_PASSWORD = «pw»
set MSSQL_SA_PASSWORD=«pw»
declare -x OKTA_CLIENT_SECRET="«u40»"
set -gx OPENWEATHER_API_KEY «h32»
setenv LDAP_PASSWORD «human»
TF_VAR_db_password=«pw» terraform apply
NEXTAUTH_SECRET=«b43»=
APP_KEY=base64:«b43»=
WALLET_PRIVATE_KEY=0x«h64»
+REDIS_AUTH=«a24»
.env.local:3:PAYPAL_SECRET=«u60»
    12→MONGO_INITDB_ROOT_PASSWORD=«word»
Environment="GRAFANA_ADMIN_PASSWORD=«pw»"
ARG NPM_TOKEN=«uuid»
heroku config:set SESSION_SECRET=«h64» -a shop
kubectl create secret generic db --from-literal=password=«pw»
helm install db bitnami/postgresql --set auth.postgresPassword=«human»,auth.database=shop
gh secret set DEPLOY_TOKEN --body "«a32»"
az login --service-principal -u app -p «u34» --tenant shop
wget --user=ana --password='«pw»' https://example.com/file
keytool -list -keystore app.jks -storepass «human»
mongosh --username ana --password «pw» --host db
nmcli dev wifi connect Home password «human»
curl -d "username=ana&password=«a14»" https://example.com/login
curl --data '{"refresh_token":"«u60»"}' https://example.com
curl -H "Proxy-Authorization: Basic «basic»" https://example.com
curl -b "auth_token=«h40»" https://example.com
lftp -u ana,«human» ftp.example.com
> X-Auth-Token: «h32»
x-goog-api-key: «u39»
DD-API-KEY: «h32»
ansible_become_pass: «pw»
  adminPassword: '«word»'
  bindPW: «human»
stringData:⏎  db-password: «a16»
smtp: {user: ana, pass: «human»}
master_password = "«pw»"
variable "db_password" {⏎  default = "«pw»"⏎}
psk="«phrase»"
rpcpassword=«a30»
sasl.jaas.config=PlainLoginModule required username="ana" password="«pw»";
oauth_token: «a36»
<Resource name="jdbc/shop" username="ana" password="«word»" maxTotal="8"/>
<wsse:Password Type="PasswordText">«pw»</wsse:Password>
<add name="Shop" connectionString="Data Source=db;User ID=sa;Password=«human»" />
private static final String API_SECRET = "«a32»";
let token = String::from("«a32»");
Password: "«pw»",
:secret_access_key => "«b40»",
$db_pass = '«human»';
headers["X-Api-Key"] = "«a32»"
req.Header.Set("Authorization", "Bearer «a40»")
new NetworkCredential("ana", "«pw»")
DriverManager.getConnection(url, "ana", "«pw»")
openai.api_key = "«h32»"
Settings(user='ana', password='«pw»', debug=False)
ALTER ROLE ana WITH ENCRYPTED PASSWORD '«pw»';
mongodb+srv://ana:«a8»%40«a4»@cluster0.example.net/?retryWrites=true
jdbc:sqlserver://db:1433;user=sa;password=«pw»;encrypt=true
Endpoint=sb://shop.example.net/;SharedAccessKeyName=Root;SharedAccessKey=«b43»=
cache.example.net:6380,password=«b43»=,ssl=True
https://shop.blob.example.net/a?sv=2024-05-04&sig=«a43»%3D
HTTPS_PROXY=http://corp\ana:«human»@proxy:8080
db.example.com:5432:shop:ana:«human»
Username: ana⏎Password: «pw»
Password:⏎«pw»
The root password on the NAS is now «human»
Her Netflix password's «human»
use «pw» as the password
Here is the token: «a32»
credentials: ana / «pw»
the webhook secret was rotated to «h40»
""")

SECOND_ORDINARY_TEXTS = split_cases(r"""
password = request.form["password"]
const { password, token } = req.body;
password: req.body.password,
token = await getToken(user2)
secret_key = Path(key_file).read_text()
password: Optional[str] = Field(default=None)
val password: CharArray
Password string `json:"password"`
api_key: ENV["API_KEY"]
password: <%= ENV.fetch("DB_PASSWORD") %>
password = var.db_password
password: (sensitive value)
DB_PASSWORD=${DB_PASSWORD:?required}
set PASSWORD=%1
$password = Read-Host -AsSecureString
valueFrom:⏎  secretKeyRef:⏎    name: db-v2⏎    key: password
UPDATE users SET password = $1 WHERE id = $2
UPDATE users SET password = :password, token = ? WHERE id = 7
password_hash = bcrypt.hashpw(password, salt)
token_type: Bearer
token_limit=128000
tokenizer: cl100k_base
passwordless: enabled
bypass=cloudflare2
Forgot password? Click here.
Password: see the team vault
Error: password authentication failed for user "app2"
The password was changed on 2025-03-04.
The access token is short-lived (15min).
The API key is per-project, not per-user.
Token: expires after 24h
The secret to good bread is 24h fermentation.
My boarding pass is LH1234
Key: C-sharp minor
tests/test_password.py::test_reset2 PASSED
src/auth/token.ts:42:export function refresh() {
npm install jsonwebtoken@9.0.2 next-auth@5.0.0-beta.4
image: registry.example.com/auth:3f9a1c2b7d4e5f60718293a4
ssh -p 2222 ana@host && mkdir -p build2
docker run -p 8080:80 -u 1000:1000 nginx
rsync -a ana@host:/srv/app2 .
https://example.com:8443/users/@ana
ssh_public_key: AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9ok
Idempotency-Key: 123e4567-e89b-12d3-a456-426614174000
<li key="row-7f3a9c2e1b4d8f60">
Rotate the API key: https://example.com/settings/keys
""")

# Repeated to any length, each of these makes a detector start at every repetition.
ADVERSARIAL_UNITS = split_cases(r"""
password=
password="
password=\"
password='\'
password: a b⏎
password is a
password>
key=
key=a.b(
token:
token:"a
--password -
pass
pwd=Xy7!kq;
bearer a
basic QUFB
cookie: a
cookie:a="
://a:
://a:b@
://a:@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@
a:b@tcp(
curl -u :
curl "
mysql -p$a
htpasswd -b a
echo a
sk-
sk-ant-a-
SG.
-eyJ
eyJaaaaaaaa.
-----BEGIN PRIVATE KEY-----
<private>
<private>a</private>
<Private><a/>
</private><private>⏎
`<private>``
```a⏎<private>⏎
␛[0m
""")

PLACEHOLDER = re.compile(r"«(\w+)»")


def build_case(form: str, rng: random.Random) -> tuple[str, list[str]]:
    """Return the text of `form` and its generated parts. `⟦…⟧` encloses a secret that has literal parts too."""
    secrets = []

    def generate_secret(match: re.Match[str]) -> str:
        name = match[1]
        generator = GENERATORS.get(name)
        secrets.append(generator(rng) if generator else generate_string(rng, ALPHABETS[name[0]], int(name[1:])))
        return secrets[-1]

    return PLACEHOLDER.sub(generate_secret, form).replace("⟦", "").replace("⟧", ""), secrets


def is_masked(form: str, rng: random.Random, mask: Callable[[str], str]) -> bool:
    """Whether no four consecutive characters of a generated part remain."""
    text, secrets = build_case(form, rng)
    masked = re.sub(r"\[masked [\w ]+\]", "\0", mask(text))
    fragments = (secret[index : index + 4] for secret in secrets for index in range(len(secret) - 3))
    return not any(fragment in masked and fragment not in form for fragment in fragments)


def report_recall(title: str, forms: list[str], sample_count: int, mask: Callable[[str], str]) -> None:
    rng = random.Random(1)
    counts = {form: sum(is_masked(form, rng, mask) for _ in range(sample_count)) for form in forms}
    total = len(forms) * sample_count
    print(f"{title}: {sum(counts.values()):,} of {total:,} masked ({len(forms)} forms)")
    for form, count in counts.items():
        if count < sample_count:
            print(f"  {count}/{sample_count} {form!r}")


def report_ordinary(title: str, texts: list[str], mask: Callable[[str], str]) -> None:
    changed = [text for text in texts if mask(text) != text]
    print(f"{title}: {len(texts) - len(changed)} of {len(texts)} unchanged")
    for text in changed:
        print(f"  {text!r} -> {mask(text)!r}")


def read_corpus(directories: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each distinct UTF-8 source or documentation file, gzipped or not, of up to `MAX_FILE_BYTES`."""
    seen = set()
    for path in sorted(path for directory in directories for path in directory.rglob("*")):
        if TEXT_FILE_NAME.fullmatch(path.name) and path.is_file():
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if len(data) <= MAX_FILE_BYTES and b"\0" not in data and hash(data) not in seen:
                seen.add(hash(data))
                yield path, data.decode(errors="replace")


def report_corpus(directories: list[Path]) -> None:
    """Print every changed line. Each is a false positive or an example credential, which only reading decides."""
    file_count = character_count = marker_count = 0
    for path, text in read_corpus(directories):
        file_count, character_count = file_count + 1, character_count + len(text)
        masked = Masker().text(text)
        if masked != text:
            marker_count += masked.count("[masked ") - text.count("[masked ")
            masked_lines = set(masked.splitlines())
            for line in dict.fromkeys(line for line in text.splitlines() if line not in masked_lines):
                masked_line = Masker().text(line)
                start = max(0, masked_line.find("[masked ") - 60)
                print(f"  {path.name}: {line[start : start + 130].strip()!r}")
    print(f"Corpus: {marker_count:,} spans masked in {file_count:,} files of {character_count / 1e6:.1f} MB")


def report_growth(size: int) -> None:
    print(f"CPU seconds at {size // 10:,} and {size:,} characters:")
    for unit in ADVERSARIAL_UNITS:
        seconds = []
        for length in (size // 10, size):
            text = unit * (length // len(unit))
            start_time = time.process_time()
            Masker().text(text)
            seconds.append(time.process_time() - start_time)
        print(f"  {seconds[0]:6.2f} {seconds[1]:6.2f}  x{seconds[1] / seconds[0]:4.1f}  {unit!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, help="the corpus; by default, the installed packages")
    parser.add_argument("--only", choices=["forms", "corpus", "growth"])
    parser.add_argument("--samples", type=int, default=100, help="credentials generated for each form")
    parser.add_argument("--size", type=int, default=1_000_000, help="characters of each adversarial input")
    arguments = parser.parse_args()
    if arguments.only in (None, "forms"):
        report_recall("Credentials", CREDENTIAL_FORMS, arguments.samples, Masker().text)
        report_ordinary("Ordinary texts", ORDINARY_TEXTS, Masker().text)
        report_recall("Credentials, second list", SECOND_CREDENTIAL_FORMS, arguments.samples, Masker().text)
        report_ordinary("Ordinary texts, second list", SECOND_ORDINARY_TEXTS, Masker().text)
    if arguments.only in (None, "corpus"):
        report_corpus(arguments.directories or [Path(sysconfig.get_path("purelib"))])
    if arguments.only in (None, "growth"):
        report_growth(arguments.size)


if __name__ == "__main__":
    main()
