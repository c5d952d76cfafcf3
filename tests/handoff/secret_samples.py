"""Made-up secrets in the places where people put them, and text that only looks like one. Model-labelled."""

RANDOM = "q7Zk2LmX9vRt4Bn8Wc3Hs6Jd1Fy5Pa0GuEoK"
HEX = "9f86d081884c7d659a2feaa0c55ad015"
BEGIN, END = (f"-----{word} OPENSSH PRIVATE KEY-----" for word in ("BEGIN", "END"))

# In pieces, so that no scanner takes this file for a leak.
TOKENS = [
    *(prefix + RANDOM for prefix in ("ghp_", "gho_", "ghs_", "github_pat_11A_", "glpat-", "hf_", "npm_", "xai-")),
    *(prefix + RANDOM for prefix in ("sk-", "sk-ant-api03-", "sk-proj-", "sk_live_", "rk_test_", "whsec_", "gsk_")),
    *(prefix + RANDOM for prefix in ("AIza", "ya29.", "GOCSPX-", "hvs.", "dckr_pat_", "pypi-AgE", "xoxb-12-34-")),
    "AKIA" + "EXAMPLE0" * 2,
    "dapi" + HEX,
    "shpat_" + HEX,
    f"SG.{RANDOM[:22]}.{RANDOM}",
    f"{BEGIN}\n{RANDOM}\n{RANDOM}\nab==\n{END}",
    f"{BEGIN}\\n{RANDOM}\\n{END}",
    f"{BEGIN}\r\n{RANDOM}\r\n{RANDOM}",
]
OTHER_SHAPES = ["eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl", "123456789:AA" + RANDOM[:33], RANDOM + "/b+Q"]

MADE_UP = ["hunter22", "k9fj2mq8zp", "Tr0ub4dor-3x", "Xy7$k9fj2mq", "Xy7pQ2&k9fj2mq", "$3cretK9fj2", "P@ssw0rd!", HEX]
# Whatever stands at § is a secret, even a plain word.
FOR_ANY_WORD = r"""
DB_PASS=§
PASS=§
app:§@tcp(db:3306)/shop
sqlplus scott/§
os.getenv("DB_PASSWORD", "§")
gh secret set TOKEN --body §
twine upload -u me -p §
export PGPASSWORD=§ && psql
MYSQL_PWD=§ mysql
SMTP_PW=§
ADMIN_PASSWORD_PROD=§
docker run -e POSTGRES_PASSWORD=§ postgres
docker run -e "POSTGRES_PASSWORD=§" postgres
Server=db;Uid=sa;Pwd=§;Encrypt=true
Server=db;Password=§;Initial Catalog=shop
Server=db;Password=§;
Endpoint=sb://bus/;SharedAccessKey=§
AccountName=shop;AccountKey=§;EndpointSuffix=core
spring.datasource.password=§
java -Ddb.password=§ -jar app.jar
//registry.example.org/:_authToken=§
SECRET_KEY_BASE=§
JWT_SECRET=§
  password: §
  - POSTGRES_PASSWORD: §
client_secret: §
password = §
**Password:** §
{"password": "§", "user": "app"}
{"apiKey":"§"}
"{\"password\": \"§\"}"
'password' => '§',
password := "§"
const dbPassword = '§';
password: str = "§"
define('DB_PASSWORD', '§');
os.environ["API_TOKEN"] = "§"
connect(host="db", passwd="§")
user.setPassword("§")
requests.get(url, auth=("admin", "§"))
<password>§</password>
<add key="DbPassword" value="§" />
{"name": "DB_PASSWORD", "value": "§"}
CREATE USER app IDENTIFIED BY '§';
ALTER ROLE app WITH PASSWORD '§';
machine example.org login app password §
ENV DB_PASSWORD §
the password is "§", mind
postgres://app:§@db/shop
redis://:§@cache:6379/0
git clone https://me:§@example.org/shop.git
mysql -u root -p§ shop
mysqldump -h db -uroot -p'§' shop
mysql --password=§
curl -u admin:§ https://example.org
curl -sS -X POST --user "admin:§" https://example.org
curl -su admin:§ https://example.org
wget --http-password § https://example.org
sshpass -p '§' ssh host
docker login -u me -p § example.org
echo § | docker login --password-stdin
echo '§' | sudo -S reboot
redis-cli -h cache -a § ping
mongosh -u app -p § shop
sqlcmd -S db -U sa -P §
ldapsearch -x -D cn=admin -w §
smbclient //host/share -U me%§
htpasswd -b .htpasswd me §
openssl rsa -passin pass:§
keytool -storepass § -list
vault login --token §
kubectl create secret generic db --from-literal=password=§
""".strip("\n").splitlines()
# Here only a word that looks made up is one.
FOR_MADE_UP_WORDS = r"""
REDIS_AUTH=§
API_KEY_OPENAI=§
Authorization: §
Password - §
use § as the password.
STRIPE_KEY=§
X-Api-Key: §
curl -H "X-Auth-Token: §" https://example.org
curl -H 'PRIVATE-TOKEN: §' https://example.org
token = §
pass: §
user app, pw §
the password is §, mind
The password for the staging database is §.
the db password's §
log in with password § and go on
I changed the password to §
my API key is §
here is the token: §
the client secret is `§`
credentials: admin / §
log in as admin / §
aws configure set aws_secret_access_key §
requirepass §
""".strip("\n").splitlines()
OTHER_PLACES = [
    ('{"Authorization": "Basic §"}', "YWRtaW46azlmajJtcTh6cA=="),
    ('"{\\"authorization\\":\\"Basic §\\"}"', "YWRtaW46eA=="),
    ("req.setHeader('Authorization', 'Bearer §')", "short"),
    ("Proxy-Authorization: Basic §", "dXNlcjpwYXNz"),
    ("send Basic § along", "YWRtaW46azlmajJtcTh6cA=="),
    ("with Bearer §", RANDOM),
    ('{"auths": {"example.org": {"auth": "§"}}}', "YWRtaW46azlmajJtcTh6cA=="),
    ("Cookie: §", "sessionid=k9fj2mq8zp; theme=dark"),
    ("sessionid=§", HEX),
    ("https://example.org/a?user=app&password=§&ssl=true", "hunter"),
    ("https://example.org/a?api_key=§#top", "k9fj2mq8zp"),
    ("https://example.org/a?key=§&v=2", RANDOM),
    ("https://example.org/a?sv=2024&sig=§", "k9fj2mq8zp%2Bq7Zk%3D"),
    ("https://example.org/a?X-Amz-Signature=§", HEX),
    ("https://§@o1.ingest.example.org/42", HEX),
    ("https://hooks.slack.com/services/§", "T01/B02/" + RANDOM),
    ("https://discord.com/api/webhooks/§", "1234/" + RANDOM),
    ("postgres://app:§@db/shop", "k9/fj#2?mq"),
    ("postgres://me@example.org:§@db/shop", "k9fj2mq8zp"),
    ("- name: DB_PASSWORD\n  value: §\n", "correcthorse"),
    ("mysql -h db \\\n  -p§ shop", "correcthorse"),
    ('passphrase = "§"', "correct horse battery staple"),
    ("the PIN is §", "482913"),
    ("DB_PASSWORD=§", "123456"),
    ("DB_PASSWORD=§", "k9(fj2;mq#8"),
    ("DB_PASSWORD=§ make", "k9" * 300),
    ("DB_PASSWORD=§", "Xy7&ab=k9fj2"),
    ("DB_PASSWORD=§", "<k9fj2mq8zp"),
    ("key §", HEX * 2),
]

HARMLESS = rf"""
partition_key=customer_id sort_key=created_at foreign_key: user_id2
PARTITION_KEY=customer_id
SORT_KEY=created_at_v2 CACHE_KEY=orders-v2 GROUPING_KEY=region2024
Idempotency-Key: 123e4567-e89b-12d3-a456-426614174000
object_key=exports/{HEX}.csv
aws s3api get-object --bucket shop --key exports/{HEX}.csv
sorted(rows, key=lambda row: row.id), key=customer_id
<li key="order-42">
public_key={RANDOM}
https://docs.google.com/spreadsheets/d/1{RANDOM}_x-Yz12/edit#gid=0
https://drive.google.com/file/d/1{RANDOM}/view?usp=sharing
https://www.notion.so/acme/Password-Reset-{HEX}?pvs=4
https://www.figma.com/design/{RANDOM[:22]}/Shop?node-id=1-2
https://example.org/a?page_token={RANDOM}
the sheet 1{RANDOM}_x-Yz12, file key {RANDOM[:22]}
image shop@sha256:{HEX}{HEX}
"integrity": "sha512-{RANDOM}{RANDOM}=="
traceparent: 00-{HEX}-00f067aa0ba902b7-01
request id req_{RANDOM}, customer cus_{RANDOM[:14]}, session cs_test_{RANDOM}
Revert 2bafbead94b59d98999129f597b0ca029c1d2caa, of session 3839a5ea-fd7e-41de-964e-db350f649404.
session_id=3839a5ea-fd7e-41de-964e-db350f649404
V2024_01_15_1__AddS3KeyToOrdersV2.sql and 20240115093000_add_api_key_to_users.rb
Edit src/main/java/com/Example2/AbstractSingletonProxyFactoryBeanV2Test.java and risk-assessment-report-2026
auth/token.py:120: error, and src/password.ts:14:3
tests/test_auth.py::test_token[oauth2] fails, as does test_password: AssertionError
static/js/main.{HEX}.js
arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-AbC123
docker pull acme/auth:2024abc1, or docker://alpine:3.19@sha256:{HEX}
--- PASS: TestExport2 (0.00s)
docker build --secret id=npmrc,src=.npmrc --secret my-app-secrets
API_KEY_HEADER=X-Api-Key DEPLOY_KEY=deploy_staging
the token 0x{HEX}12345678
branch fix/token-refresh-PROJ-1234
The token is expired, and the password: never log it. Set max_tokens=4096 and API_KEY=$API_KEY.
Use sk-learn-style-estimators, token = next(tokens), and https://example.org:8080/a@b
the password is hashed with argon2id, the secret is AES256-encrypted, the token is HS256
rotate the secret prod-db-2024 and the key alias/shop-v2
fix the password reset page, and the token bucket
the token for user42 is missing
Rename the secret to db-creds-v2
the "password" field and the `token` column
make the tests pass: test_export2 first
first_pass=lint, tests pass: 214
PWD=/home/me/shop OLDPWD=/srv
password_file=/run/secrets/db token_url=https://example.org/oauth2/token secretName: db-tls
PASSWORD_MIN_LENGTH=12 TOKEN_TTL=3600 USE_TOKEN=true
private_key=~/.ssh/id_ed25519 GOOGLE_APPLICATION_CREDENTIALS=keys/shop2024.json
password: ${{{{ secrets.DB_PASSWORD }}}}
DB_PASSWORD=${{DB_PASSWORD}} TOKEN=$(cat token.txt) API_KEY=<your key> SECRET=%SECRET%
password = os.environ["DB_PASSWORD"]
token = request.headers.get("X-Token")
api_key=settings.OPENAI_API_KEY, password=db_password, token=token
password = form.password2
self._token = before
if ours.token == theirs:
{{"DB_PASSWORD": address.login.password, "Authorization": "Bearer $TOKEN"}}
def login(password: str, token: Optional[str] = None):
    password: string;
    access_token: AccessToken
pad_token="[PAD]" csrf_token=None
postgres://app:${{PASSWORD}}@db/shop and postgres://app@db:5432/shop
ssh://git@example.org:2222/shop.git and https://example.org/@scope/pkg@1.2.3
mysql -u root -p shop, mysql -P3306, mkdir -p out, docker run -p 8080:80 -u 1000:1000 shop
docker run --name mysql -p3306:3306 mysql
curl -u "$USER:$TOKEN" https://example.org, git push -u origin main:main
add a --password flag, and the --token option; use --password-stdin
Authorization: Bearer $TOKEN, Authorization: Bearer <token>, Basic Authentication
auth: oauth2, auth=basic, pin: requests==2.32
Refuse a file that has {BEGIN} in it, and then go on with the export.
""".strip("\n").splitlines()
